{{ .Files.Get "files/policy-resources.yaml" }}
{{- if .Values.config.teams }}
{{- /* Whoever may edit a namespace's workloads may write its policies, but never their status. */}}
{{- $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete") }}
{{- range $role, $own := $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mortise.name" $ }}-team-{{ $role }}
  labels:
    {{- include "mortise.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [policy.mortise], resources: [disruptionpolicies], verbs: {{ concat $verbs.view $own | uniq | toJson }}}
{{- end }}
{{- end }}
