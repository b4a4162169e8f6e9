{{- if .Values.app.image }}
{{- $hasDashboard := and .Values.dashboard.url (not .Values.valkey.url) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.app.replicas }}
  {{- if .Values.dataVolume.persistentVolumeClaim }}
  # One process at a time may have the data folder.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Release.Name | quote }}
        {{- if $hasDashboard }}
        {{- include "banditd.dashboardLabel" . | nindent 8 }}
        {{- end }}
    spec:
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        {{- include "banditd.sidecar" . | nindent 8 }}
      containers:
        - name: app
          image: {{ .Values.app.image | quote }}
          env:
            # Every gRPC client can dial this as it comes. On the socket, some must be given an authority.
            - {name: BANDIT_ADDR, value: "127.0.0.1:{{ .Values.port }}"}
          volumeMounts:
            - {name: banditd-run, mountPath: /run/banditd}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        {{- if $hasDashboard }}
        {{- include "banditd.dashboard" . | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "banditd.volumes" . | nindent 8 }}
{{- end }}
