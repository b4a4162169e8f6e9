{{- if not .Values.existingSecret }}
{{- /* Without a cluster every lookup is empty. With one, even an empty list has its kind. */}}
{{- if not (lookup "v1" "Secret" .Release.Namespace "") }}
{{- fail "set existingSecret to a Secret with the keys `secret` and `admin-token`: without a cluster to ask, as under helm template or Argo CD, each render would make a new secret, which the fleet would refuse" }}
{{- end }}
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
