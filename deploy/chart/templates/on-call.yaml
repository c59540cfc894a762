{{- /* For status, history, explain, pause, resume, replace and release. */}}
{{- define "mortise.onCallClusterRules" }}
- {apiGroups: [""], resources: [nodes, pods, events, persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
{{- if include "mortise.startsSuccessors" . }}
- {apiGroups: [apps], resources: [deployments], verbs: [list]}
- {apiGroups: [""], resources: [services], verbs: [list]}
{{- end }}
- {apiGroups: [karpenter.sh], resources: [nodeoverlays], verbs: [list]}
- {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list]}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
- {apiGroups: [policy.mortise], resources: [gates, clusterdisruptionpolicies, disruptionpolicies], verbs: [get, list, watch]}
{{- include "mortise.gateRules" . }}
{{- end }}

{{- define "mortise.onCallOwnRules" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [mortise-history, {{ include "mortise.name" . }}-config], verbs: [get, list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [mortise], verbs: [list]}
- {apiGroups: [""], resources: [secrets], resourceNames: [mortise-access], verbs: [get]}
- {apiGroups: [""], resources: [pods/proxy, pods/log], verbs: [get]}
{{- include "mortise.leaseRules" . }}
{{- end }}

{{- with .Values.onCall }}
{{- if or .create .subjects }}
{{- $grant := dict "root" $ "name" (print (include "mortise.name" $) "-on-call") "subjects" .subjects }}
{{- include "mortise.grant" (merge (dict "kind" "ClusterRole" "rules" (include "mortise.onCallClusterRules" $ | fromYamlArray)) $grant) }}
{{- include "mortise.grant" (merge (dict "kind" "Role" "namespace" $.Release.Namespace "rules" (include "mortise.onCallOwnRules" $ | fromYamlArray)) $grant) }}
{{- end }}
{{- end }}
