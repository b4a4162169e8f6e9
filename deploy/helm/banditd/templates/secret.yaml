{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "banditd.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "banditd.name" . }}
  annotations:
    # What is in Valkey outlives the release, and is of no use without this secret.
    helm.sh/resource-policy: keep
data:
  {{- range list "secret" "admin-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
