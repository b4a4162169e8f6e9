{{/*
The dashboard's container. It reads the sidecar of its own pod, and holds no token: each person
signs in with their own. A pod that has it needs the label of "banditd.dashboardLabel".
*/}}

{{- define "banditd.dashboardLabel" -}}
app.kubernetes.io/component: {{ printf "%s-dashboard" (include "banditd.name" .) | quote }}
{{- end }}

{{- define "banditd.dashboard" -}}
- name: dashboard
  image: {{ include "banditd.image" . | quote }}
  command: [banditctl]
  args:
    - ui
    - --addr=unix:/run/banditd/banditd.sock
    - {{ printf "--listen=%s:%v" .Values.opsHost .Values.dashboard.port | quote }}
    - {{ printf "--behind-proxy=%s" .Values.dashboard.url | quote }}
  ports:
    - name: dashboard
      containerPort: {{ .Values.dashboard.port }}
  livenessProbe:
    httpGet: {path: /healthz, port: dashboard}
    timeoutSeconds: 5
  resources:
    {{- toYaml .Values.dashboard.resources | nindent 4 }}
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: banditd-run, mountPath: /run/banditd}
{{- end }}
