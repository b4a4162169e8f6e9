{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "banditd.name" . }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector: {{ toJson .Values.podMonitor.selector }}
  podMetricsEndpoints:
    - {port: banditd-ops, path: /metrics}
{{- end }}
