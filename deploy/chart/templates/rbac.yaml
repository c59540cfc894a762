{{- $name := include "mortise.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}

{{- define "mortise.clusterRules" }}
- {apiGroups: [""], resources: [nodes, pods, events, persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims, nodeoverlays], verbs: [list, watch]}
- {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list, watch]}
- {apiGroups: [policy.mortise], resources: [gates, clusterdisruptionpolicies, disruptionpolicies], verbs: [list, watch]}
{{- if include "mortise.startsSuccessors" . }}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
{{- end }}
{{- if .Values.enforce }}
{{- if include "mortise.writesPods" . }}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- /* On NodePools it only removes what an earlier release or an ended pause has left. */}}
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [patch]}
- {apiGroups: [policy.mortise], resources: [clusterdisruptionpolicies/status, disruptionpolicies/status], verbs: [patch]}
{{- if .Values.config.teams }}
{{- /* An Event about a team's policy belongs in the team's namespace. */}}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- include "mortise.gateRules" . }}
{{- end }}
{{- end }}

{{- /* To write the Gate, see that it is installed, and prove it by a dry run on a NodeClaim's status. */}}
{{- define "mortise.gateRules" }}
- {apiGroups: [policy.mortise], resources: [gates], verbs: [create, patch]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims/status], verbs: [patch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [gates.policy.mortise], verbs: [get]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [mortise-gate, mortise-taint, mortise-hold, mortise-hold-warning, mortise-guard]
  verbs: [get]
{{- end }}

{{- define "mortise.ownRules" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [mortise-history], verbs: [get]}
- {apiGroups: [""], resources: [secrets], resourceNames: [mortise-access], verbs: [get]}
{{- if .Values.enforce }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [mortise-history], verbs: [update]}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
{{- include "mortise.leaseRules" . }}
{{- end }}
{{- end }}

{{- define "mortise.leaseRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [mortise], verbs: [get, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
{{- end }}

{{- $grant := dict "root" . "name" $name "account" $name }}
{{- include "mortise.grant" (merge (dict "kind" "ClusterRole" "rules" (include "mortise.clusterRules" . | fromYamlArray)) $grant) }}
{{- include "mortise.grant" (merge (dict "kind" "Role" "namespace" .Release.Namespace "rules" (include "mortise.ownRules" . | fromYamlArray)) $grant) }}
{{- if and .Values.karpenterNamespace (.Capabilities.APIVersions.Has "karpenter.k8s.aws/v1") }}
{{- /* Karpenter's leader publishes its prices on AWS, and its Pod has no fixed name. */}}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "pods/proxy") "verbs" (list "get")) }}
{{- include "mortise.grant" (merge (dict "kind" "Role" "name" (print $name "-prices") "namespace" .Values.karpenterNamespace "rules" $rules) $grant) }}
{{- end }}
{{- if .Values.enforce }}
{{- /* Events about Nodes belong in the namespace "default". */}}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
{{- include "mortise.grant" (merge (dict "kind" "Role" "name" (print $name "-events") "namespace" "default" "rules" $rules) $grant) }}
{{- end }}
