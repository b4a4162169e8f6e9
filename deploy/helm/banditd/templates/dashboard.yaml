{{- if .Values.dashboard.url }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "banditd.name" . }}-dashboard
spec:
  selector:
    {{- include "banditd.dashboardLabel" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: dashboard}
{{- if .Values.valkey.url }}
---
# A member of the fleet that serves no application, so open pages cost the others nothing.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "banditd.name" . }}-dashboard
spec:
  # Sessions are in its memory.
  replicas: 1
  selector:
    matchLabels:
      {{- include "banditd.dashboardLabel" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "banditd.dashboardLabel" . | nindent 8 }}
    spec:
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        {{- include "banditd.sidecar" . | nindent 8 }}
      containers:
        {{- include "banditd.dashboard" . | nindent 8 }}
      volumes:
        {{- $ownFolder := dict "Values" (omit .Values "dataVolume") "Release" .Release "Chart" .Chart }}
        {{- include "banditd.volumes" $ownFolder | nindent 8 }}
{{- end }}
{{- end }}
