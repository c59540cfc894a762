{{- /* A chart that only ever observed has no Lease, and nothing to take back. */}}
{{- $hasEnforced := or .Values.release.assumeLeftovers (lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace "mortise") }}
{{- $events := list }}
{{- if or .Values.enforce $hasEnforced }}
{{- $events = append $events "post-delete" }}
{{- end }}
{{- if and (not .Values.enforce) $hasEnforced }}
{{- $events = append $events "post-upgrade" }}
{{- end }}
{{- /* A rollback runs the hooks of the revision that it returns to. `helm template` finds no namespace. */}}
{{- if and (not .Values.enforce) (lookup "v1" "Namespace" "" "default") }}
{{- $events = append $events "post-rollback" }}
{{- end }}
{{- if and .Values.release.enabled $events }}
{{- $name := print (include "mortise.name" .) "-release" }}
{{- $hook := dict "helm.sh/hook" (join "," $events) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
{{- $grant := dict "root" . "name" $name "account" $name "annotations" $hook }}
{{- include "mortise.grant" (merge (dict "kind" "ClusterRole" "rules" (include "mortise.releaseRules" . | fromYamlArray)) $grant) }}
{{- include "mortise.grant" (merge (dict "kind" "Role" "namespace" .Release.Namespace "rules" (include "mortise.leaseRules" . | fromYamlArray)) $grant) }}
{{- /* A pause outlives a deploy, and only an uninstall takes it back. */}}
{{- range $job, $own := dict $name (without $events "post-upgrade" "post-rollback") (print $name "-observe") (without $events "post-delete") }}
{{- if $own }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $job }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" $ | nindent 4 }}
  annotations:
    {{- toYaml (merge (dict "helm.sh/hook" (join "," $own)) $hook) | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 4
  template:
    metadata: {labels: {{ $.Values.podLabels | toJson }}, annotations: {{ $.Values.podAnnotations | toJson }}}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "mortise.podSpec" $ | nindent 6 }}
      containers:
        - {{ include "mortise.container" $ | nindent 10 | trim }}
          args: [release, --namespace={{ $.Release.Namespace }}, --rate={{ $.Values.release.rate }}{{ if ne $job $name }}, --keep-pauses{{ end }}]
{{- end }}
{{- end }}
{{- end }}

{{- define "mortise.releaseRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [list, patch]}
- {apiGroups: [policy.mortise], resources: [gates], verbs: [list, patch]}
{{- if include "mortise.writesPods" . }}
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
{{- end }}
{{- end }}
