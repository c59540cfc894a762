{{- /* `mortise run --enforce` and `mortise pause` install these same files where they are missing. */}}
{{ .Files.Get "files/gate/resource.yaml" }}
{{- if .Values.gate }}
{{- $enforcing := "{name: isEnforcing, expression: \"%t\"}" }}
---
{{ .Files.Get "files/gate/policies.yaml" | replace (printf $enforcing true) (printf $enforcing .Values.enforce) }}
{{- end }}
