{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = print "admissionregistration.k8s.io/" . }}
{{- end }}
{{- end }}
{{- if and .Values.enforce (ne (toString .Values.gatePolicy) "false") $version }}
{{- $name := print (include "mortise.name" .) "-gate" }}
# Derives the gates among a NodePool's budgets from its annotation mortise/gate, on every write.
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
spec:
  # It must never keep a person from editing a NodePool.
  failurePolicy: Ignore
  # A second pass over a pool whose gate was just removed would take it for replaced, and put that back.
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [karpenter.sh], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodepools]}
  matchConditions:
    - name: has-or-had-a-gate
      expression: >-
        has(object.spec.disruption) && has(object.spec.disruption.budgets) && (
          has(object.metadata.annotations) && ["mortise/gate", "mortise/gate-kept"].exists(key, key in object.metadata.annotations)
          || oldObject != null && has(oldObject.metadata.annotations) && "mortise/gate" in oldObject.metadata.annotations)
  variables:
    - name: annotations
      expression: 'has(object.metadata.annotations) ? object.metadata.annotations : {}'
    # Removing mortise/gate alone removes the gates. A write that drops both annotations has
    # replaced the whole object, and keeps them.
    - name: stated
      expression: >-
        "mortise/gate" in variables.annotations ? variables.annotations["mortise/gate"]
        : "mortise/gate-kept" in variables.annotations ? ""
        : oldObject.metadata.annotations["mortise/gate"]
    - name: hasLostPause
      expression: >-
        ["mortise/gate", "mortise/gate-kept", "mortise/paused"].all(key, !(key in variables.annotations))
        && "mortise/paused" in oldObject.metadata.annotations
    - name: gates
      expression: >-
        string(variables.stated).split(",").filter(gate, gate.matches("^(Drifted|Empty|Underutilized)=[0-9]{1,10}$"))
    - name: others
      expression: >-
        object.spec.disruption.budgets.filter(budget, !(
          has(budget.nodes) && string(budget.nodes).matches("^000[0-9]+$") && !has(budget.schedule)
          && has(budget.reasons) && size(budget.reasons) == 1 && budget.reasons[0] in ["Drifted", "Empty", "Underutilized"]))
    # Karpenter takes at most 50 budgets.
    - name: isKept
      expression: size(variables.gates) > 0 && size(variables.others) + size(variables.gates) <= 50
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "replace", path: "/spec/disruption/budgets", value: variables.others}]
          + (has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}])
          + (variables.isKept
            ? variables.gates.map(gate, JSONPatch{op: "add", path: "/spec/disruption/budgets/-",
                value: Object.spec.disruption.budgets{nodes: "000" + gate.split("=")[1], reasons: [gate.split("=")[0]]}})
              + (variables.hasLostPause ? [JSONPatch{op: "add", path: "/metadata/annotations/mortise~1paused",
                value: oldObject.metadata.annotations["mortise/paused"]}] : [])
              + [JSONPatch{op: "add", path: "/metadata/annotations/mortise~1gate", value: variables.stated},
                 JSONPatch{op: "add", path: "/metadata/annotations/mortise~1gate-kept", value: "true"}]
            : "mortise/gate-kept" in variables.annotations
            ? [JSONPatch{op: "remove", path: "/metadata/annotations/mortise~1gate-kept"}]
            : [])
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
