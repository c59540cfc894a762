# Karpenter sets the condition DisruptionReason on a NodeClaim before it launches or deletes anything for it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-gate
  labels: {app.kubernetes.io/name: mortise}
spec:
  # An API server that cannot read the Gate yet must not let a node go.
  failurePolicy: Fail
  paramKind: {apiVersion: policy.mortise/v1, kind: Gate}
  matchConstraints:
    resourceRules:
      - {apiGroups: [karpenter.sh], apiVersions: [v1], operations: [UPDATE], resources: [nodeclaims/status]}
  matchConditions:
    # The reason is in the message, since Karpenter 1.2 repeats the type in `reason`. Repair is none of these three.
    - name: starts-a-graceful-disruption
      expression: >-
        object.?status.?conditions.orValue([]).exists(each,
          each.type == 'DisruptionReason' && each.status == 'True' && each.?message.orValue('') in ['Empty', 'Drifted', 'Underutilized'])
        && !has(oldObject.metadata.deletionTimestamp)
        && !oldObject.?status.?conditions.orValue([]).exists(each, each.type == 'DisruptionReason' && each.status == 'True')
  variables:
    # The chart turns this off for an installation that only observes, which leaves the pauses.
    - {name: isEnforcing, expression: "true"}
    - name: start
      expression: object.status.conditions.filter(each, each.type == 'DisruptionReason')[0]
    # CEL has no clock here, but the condition carries Karpenter's.
    - name: now
      expression: timestamp(variables.start.lastTransitionTime)
    - name: pool
      expression: oldObject.metadata.?labels[?'karpenter.sh/nodepool'].orValue('')
    - name: bound
      expression: params.spec.bound.allPools + params.spec.bound.pools[?variables.pool].orValue([])
    # Karpenter may still act on the drift of a mark that has been undone, and the claim then shows none.
    - name: isMarked
      expression: >-
        variables.start.message == 'Drifted' && (oldObject.metadata.?annotations[?'mortise/reason'].hasValue()
          || !oldObject.?status.?conditions.orValue([]).exists(each, each.type == 'Drifted' && each.status == 'True'))
    - name: isGated
      expression: >-
        variables.isEnforcing && (!has(params.spec.onlyPools) || variables.pool in params.spec.onlyPools)
        && (variables.start.message in variables.bound || variables.isMarked && 'Marked' in variables.bound)
    # A permit counts only while the claim has the turn that it names, so one write to the claim ends it for certain.
    - name: hasPermit
      expression: >-
        oldObject.metadata.name in params.spec.permits && [params.spec.permits[oldObject.metadata.name]].all(permit,
          permit.reason == variables.start.message && variables.now < timestamp(permit.until)
          && permit.turn == oldObject.metadata.?annotations[?'mortise/turn'].orValue(''))
    - name: lacksPermit
      expression: variables.isGated && !variables.hasPermit
    - name: isPaused
      expression: >-
        params.spec.pauses.exists(id, [params.spec.pauses[id]].all(pause,
          (variables.pool in pause.pools || pause.allPools && !(variables.pool in pause.exceptPools))
          && (!has(pause.until) || variables.now < timestamp(pause.until))))
  validations:
    # mortise looks for the two codes in the answer to its dry run.
    - expression: "!variables.lacksPermit && !variables.isPaused"
      messageExpression: >-
        (variables.isPaused ? 'The NodePool is paused (mortise/paused). ' : '')
        + (variables.lacksPermit ? 'mortise has given the NodeClaim no permit for this reason (mortise/no-permit). ' : '')
        + '`mortise status` says why, and `mortise release` opens everything.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-gate
  labels: {app.kubernetes.io/name: mortise}
spec:
  policyName: mortise-gate
  paramRef: {name: mortise, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# Before 1.2, Karpenter only taints the Node. Before 1.6, it launches a replacement for a node whose
# condition was refused, and never tries that node again. So for those, the taint is refused first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-taint
  labels: {app.kubernetes.io/name: mortise}
spec:
  # Kubelets and others write to Nodes, and must not depend on the Gate being readable.
  failurePolicy: Ignore
  paramKind: {apiVersion: policy.mortise/v1, kind: Gate}
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: karpenter.sh/nodepool, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: taints-a-node-that-is-not-deleted
      expression: >-
        params.spec.byTaint && !has(oldObject.metadata.deletionTimestamp)
        && object.?spec.?taints.orValue([]).exists(taint, taint.key == 'karpenter.sh/disrupted')
        && !oldObject.?spec.?taints.orValue([]).exists(taint, taint.key == 'karpenter.sh/disrupted')
  variables:
    - {name: isEnforcing, expression: "true"}
    # The API server has just put the time of this write there.
    - name: now
      expression: object.metadata.managedFields.filter(entry, has(entry.time)).map(entry, timestamp(entry.time)).max()
    - name: pool
      expression: oldObject.metadata.labels['karpenter.sh/nodepool']
    - name: isGated
      expression: >-
        variables.isEnforcing && (!has(params.spec.onlyPools) || variables.pool in params.spec.onlyPools)
        && size(params.spec.bound.allPools + params.spec.bound.pools[?variables.pool].orValue([])) > 0
    - name: lacksPermit
      expression: >-
        variables.isGated && !params.spec.permits.exists(claim,
          params.spec.permits[claim].node == oldObject.metadata.name && variables.now < timestamp(params.spec.permits[claim].until))
    - name: isPaused
      expression: >-
        params.spec.pauses.exists(id, [params.spec.pauses[id]].all(pause,
          (variables.pool in pause.pools || pause.allPools && !(variables.pool in pause.exceptPools))
          && (!has(pause.until) || variables.now < timestamp(pause.until))))
  validations:
    - expression: "!variables.lacksPermit && !variables.isPaused"
      messageExpression: >-
        (variables.isPaused ? 'The NodePool is paused (mortise/paused). ' : '')
        + (variables.lacksPermit ? 'mortise has given the node no permit (mortise/no-permit). ' : '')
        + '`mortise status` says why, and `mortise release` opens everything.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-taint
  labels: {app.kubernetes.io/name: mortise}
spec:
  policyName: mortise-taint
  paramRef: {name: mortise, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# A person's do-not-disrupt on a held Node changes nothing in it, so mortise would later remove it as its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-hold
  labels: {app.kubernetes.io/name: mortise}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: is-held
      expression: object.metadata.?annotations[?'mortise/hold'].hasValue()
    # Controllers also send writes that change nothing, and mean nothing by them.
    - name: is-by-a-person
      expression: >-
        request.?options.?fieldManager.orValue('') in ['kubectl-annotate', 'kubectl-patch']
        || request.?options.?fieldManager.orValue('') == '' && !request.userInfo.username.startsWith('system:')
  validations:
    - expression: object.metadata != oldObject.metadata || object.?spec != oldObject.?spec
      messageExpression: >-
        'This write changes nothing. If it sets karpenter.sh/do-not-disrupt: mortise has set that already, and will remove it again. '
        + 'To make it yours, so that it stays: kubectl annotate node ' + object.metadata.name + ' --overwrite karpenter.sh/do-not-disrupt=true mortise/hold-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-hold
  labels: {app.kubernetes.io/name: mortise}
spec:
  policyName: mortise-hold
  validationActions: [Deny]
---
# Together with another annotation, it cannot be told from a write of that one alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-hold-warning
  labels: {app.kubernetes.io/name: mortise}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: kubectl-annotates-a-held-node
      expression: >-
        request.?options.?fieldManager.orValue('') in ['kubectl-annotate', 'kubectl-patch']
        && object.metadata.?annotations[?'mortise/hold'].hasValue()
  validations:
    - expression: object.metadata.annotations == oldObject.metadata.?annotations.orValue({})
      messageExpression: >-
        'The karpenter.sh/do-not-disrupt on this node belongs to mortise, which will remove it again. '
        + 'To make it yours, so that it stays: kubectl annotate node ' + object.metadata.name + ' --overwrite karpenter.sh/do-not-disrupt=true mortise/hold-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-hold-warning
  labels: {app.kubernetes.io/name: mortise}
spec:
  policyName: mortise-hold-warning
  validationActions: [Warn]
---
# Karpenter tries an eviction again every few seconds, so a refusal only makes it wait.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-guard
  labels: {app.kubernetes.io/name: mortise}
spec:
  # No drain may depend on the Gate being readable.
  failurePolicy: Ignore
  paramKind: {apiVersion: policy.mortise/v1, kind: Gate}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
  matchConditions:
    - name: karpenter-evicts-a-guarded-pod
      expression: >-
        has(params.guard) && request.userInfo.username == params.guard.user
        && (request.namespace + '/' + request.name) in params.guard.pods
  variables:
    # The API server has just put the time of this request there, as Karpenter names the pod's UID.
    - name: times
      expression: object.metadata.?managedFields.orValue([]).filter(entry, has(entry.time)).map(entry, timestamp(entry.time))
  validations:
    - expression: variables.times.exists(now, now >= timestamp(params.guard.until))
      message: mortise is preparing this pod (mortise/guard). `mortise status` says for what it waits.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-guard
  labels: {app.kubernetes.io/name: mortise}
spec:
  policyName: mortise-guard
  paramRef: {name: mortise, parameterNotFoundAction: Allow}
  validationActions: [Deny]
