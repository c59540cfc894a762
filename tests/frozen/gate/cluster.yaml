apiVersion: policy.mortise/v1
kind: Gate
metadata: {name: mortise, resourceVersion: "1"}
spec:
  namespace: mortise
  isReleased: false
  byTaint: false
  bound: {allPools: [Drifted], pools: {general: [Marked]}}
  onlyPools: [general, payments]
  permits:
    first: {node: first, reason: Drifted, turn: Drifted since 2027-03-10T11:59:00Z, since: "2027-03-10T11:59:00Z", until: "2027-03-10T12:01:00Z"}
  pauses:
    0a1b2c3d: {by: on-call, why: incident 42, since: "2027-03-10T10:00:00Z", until: "2027-03-10T14:00:00Z", allPools: true, pools: [], exceptPools: [general]}
    4e5f6a7b: {by: on-call, why: load test, since: "2027-03-10T11:00:00Z", until: "2027-03-10T15:00:00Z", allPools: false, pools: [payments], exceptPools: []}
  resumed: {general: "2027-03-10T10:30:00Z"}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general, resourceVersion: "1"}
spec: {disruption: {consolidateAfter: Never, budgets: [{nodes: "1"}]}, template: {spec: {nodeClassRef: {group: example.com, kind: Class, name: default}, requirements: []}}}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: first
  resourceVersion: "1"
  labels: {karpenter.sh/nodepool: general}
  annotations: {mortise/turn: Drifted since 2027-03-10T11:59:00Z}
spec: {expireAfter: Never}
status: {providerID: first, conditions: [{type: Drifted, status: "True", reason: AMIDrift, lastTransitionTime: "2027-03-10T11:00:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: first
  resourceVersion: "1"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
spec: {providerID: first, taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: payments, resourceVersion: "1"}
spec: {disruption: {consolidateAfter: Never, budgets: [{nodes: "1"}]}, template: {spec: {nodeClassRef: {group: example.com, kind: Class, name: default}, requirements: []}}}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: second
  resourceVersion: "1"
  labels: {karpenter.sh/nodepool: payments}
  annotations: {mortise/turn: Drifted since 2027-03-10T11:59:00Z}
spec: {expireAfter: Never}
status: {providerID: second, conditions: [{type: Drifted, status: "True", reason: AMIDrift, lastTransitionTime: "2027-03-10T11:00:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: second
  resourceVersion: "1"
  labels: {karpenter.sh/nodepool: payments, karpenter.sh/initialized: "true"}
spec: {providerID: second, taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}
status: {conditions: [{type: Ready, status: "True"}]}
