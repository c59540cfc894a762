{{- /* `patch` on pods could change an image. This confines mortise's accounts to what a step changes. */}}
{{- if and .Values.gate (include "mortise.writesPods" .) }}
{{- $name := include "mortise.name" . }}
{{- $account := print "system:serviceaccount:" .Release.Namespace ":" $name }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-pod-writes
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: is-by-mortise
      expression: request.userInfo.username in ['{{ $account }}', '{{ $account }}-release']
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: ourLabels, expression: "['pod-template-hash', 'mortise/detached']"}
    - name: ourAnnotations
      expression: "['mortise/move', 'mortise/asked', 'karpenter.sh/do-not-disrupt', 'controller.kubernetes.io/pod-deletion-cost']"
    - name: hash
      expression: variables.oldLabels[?'mortise/detached'].or(variables.oldLabels[?'pod-template-hash']).orValue('')
  validations:
    - expression: >-
        ['mortise/start-first', 'mortise/ask-first'].exists(key, variables.oldLabels[?key].orValue('') == 'true')
        || 'mortise/detached' in variables.oldLabels || ['mortise/move', 'mortise/asked'].exists(key, key in variables.oldAnnotations)
      message: mortise may write only to a pod that has the label mortise/start-first or mortise/ask-first.
    - expression: object.spec == oldObject.spec && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
      message: mortise may not change a pod's spec or finalizers.
    - expression: >-
        variables.labels.all(key, key in variables.ourLabels ? variables.labels[key] == variables.hash : key in variables.oldLabels)
        && variables.oldLabels.all(key, key in variables.ourLabels || key in variables.labels && variables.labels[key] == variables.oldLabels[key])
        && (variables.hash == '' || variables.ourLabels.exists(key, key in variables.labels))
      message: mortise may only move a pod's hash between pod-template-hash and mortise/detached.
    - expression: >-
        variables.annotations.all(key, key in variables.ourAnnotations || key in variables.oldAnnotations)
        && variables.oldAnnotations.all(key, key in variables.ourAnnotations
          || key in variables.annotations && variables.annotations[key] == variables.oldAnnotations[key])
      message: mortise may not change that annotation of a pod.
    - expression: >-
        object.metadata.?ownerReferences.orValue([]).map(owner, [owner.apiVersion, owner.kind, owner.name, owner.uid])
        == oldObject.metadata.?ownerReferences.orValue([]).map(owner, [owner.apiVersion, owner.kind, owner.name, owner.uid])
      message: mortise may not give a pod another owner.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-pod-writes
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-pod-writes
  validationActions: [Deny]
{{- end }}
