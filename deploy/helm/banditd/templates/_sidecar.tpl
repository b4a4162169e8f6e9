{{/*
Two templates add the sidecar to a pod. From a chart that depends on this one:

  initContainers:
    {{- include "banditd.sidecar" .Subcharts.banditd | nindent 8 }}
  volumes:
    {{- include "banditd.volumes" .Subcharts.banditd | nindent 8 }}
*/}}

{{- define "banditd.name" -}}
{{ .Release.Name }}-{{ .Chart.Name }}
{{- end }}

{{- define "banditd.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) }}
{{- end }}

{{- define "banditd.sidecar" -}}
{{- $valkey := .Values.valkey -}}
{{- if regexMatch "://[^/]*:[^/]*@" $valkey.url }}
{{- fail "valkey.url holds a password, which anyone who can see the pod could read: use valkey.passwordSecret" }}
{{- end -}}
- name: banditd
  image: {{ include "banditd.image" . | quote }}
  # A native sidecar: it starts before the application and stops after it.
  restartPolicy: Always
  args:
    - --listen=127.0.0.1:{{ .Values.port }}
    - --listen=unix:/run/banditd/banditd.sock
    - {{ printf "--ops-listen=%s:%v" .Values.opsHost .Values.opsPort | quote }}
    - --data-dir=/data/banditd
    - --experiments=/etc/banditd/config/experiments.toml
    - --secret-file=/etc/banditd/secrets/secret
    - --admin-token-file=/etc/banditd/secrets/admin-token
    - --log-format=json
    {{- if $valkey.url }}
    - {{ printf "--valkey=%s" $valkey.url | quote }}
    - {{ printf "--valkey-prefix=%s" (toString $valkey.prefix) | quote }}
    {{- with $valkey.sentinel }}
    - {{ printf "--valkey-sentinel=%s" (toString .) | quote }}
    {{- end }}
    {{- if $valkey.certSecret }}
    - --valkey-cert-file=/etc/banditd/secrets/valkey-tls.crt
    - --valkey-key-file=/etc/banditd/secrets/valkey-tls.key
    {{- end }}
    {{- if $valkey.passwordSecret }}
    - --valkey-password-file=/etc/banditd/secrets/valkey-password
    {{- end }}
    {{- if $valkey.caSecret }}
    - --valkey-ca-file=/etc/banditd/secrets/valkey-ca.crt
    {{- end }}
    {{- end }}
    {{- range .Values.extraArgs }}
    - {{ toString . | quote }}
    {{- end }}
  env:
    - name: BANDITD_POD_NAME
      valueFrom:
        fieldRef:
          fieldPath: metadata.name
    - name: BANDITCTL_ADDR
      value: unix:/run/banditd/banditd.sock
    - name: BANDITCTL_TOKEN_FILE
      value: /etc/banditd/secrets/admin-token
  ports:
    - name: banditd-ops
      containerPort: {{ .Values.opsPort }}
  startupProbe:
    httpGet: {path: /readyz, port: banditd-ops}
    periodSeconds: 1
    failureThreshold: 120
  readinessProbe:
    httpGet: {path: /readyz, port: banditd-ops}
    timeoutSeconds: 5
  livenessProbe:
    httpGet: {path: /healthz, port: banditd-ops}
    timeoutSeconds: 5
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: banditd-data, mountPath: /data}
    - {name: banditd-run, mountPath: /run/banditd}
    - {name: banditd-config, mountPath: /etc/banditd/config, readOnly: true}
    - {name: banditd-secrets, mountPath: /etc/banditd/secrets, readOnly: true}
{{- end }}

{{- define "banditd.volumes" -}}
{{- $valkey := .Values.valkey -}}
- name: banditd-data
  {{- if .Values.dataVolume }}
  {{- toYaml .Values.dataVolume | nindent 2 }}
  {{- else if $valkey.url }}
  emptyDir: {}
  {{- else }}
  {{- fail "set valkey.url, or dataVolume for a pod that learns alone: otherwise each deploy would forget everything" }}
  {{- end }}
- name: banditd-run
  emptyDir: {}
- name: banditd-config
  configMap:
    name: {{ include "banditd.name" . }}
- name: banditd-secrets
  projected:
    sources:
      - secret:
          name: {{ .Values.existingSecret | default (include "banditd.name" .) | quote }}
      {{- with $valkey.passwordSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: {{ quote $valkey.passwordKey }}, path: valkey-password}]
      {{- end }}
      {{- with $valkey.certSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: tls.crt, path: valkey-tls.crt}, {key: tls.key, path: valkey-tls.key}]
      {{- end }}
      {{- with $valkey.caSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: ca.crt, path: valkey-ca.crt}]
      {{- end }}
{{- end }}
