apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "banditd.name" . }}
data:
  experiments.toml: {{ .Values.experiments | toJson }}
