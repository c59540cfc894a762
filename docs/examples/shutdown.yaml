# One made-up node with pods of each tier, for `mortise timeline`.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec: {}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiSelectorTerms: [{alias: bottlerocket@latest}]
  userData: |
    [settings.kubernetes]
    shutdown-grace-period = "60s"
    shutdown-grace-period-for-critical-pods = "15s"
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-k7x2p, labels: {karpenter.sh/nodepool: general}}
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  terminationGracePeriod: 1h
status: {providerID: 'aws:///eu-west-1a/i-0a1b2c3d'}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-4-7
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: 'true'}
spec: {providerID: 'aws:///eu-west-1a/i-0a1b2c3d'}
status: {conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec: {minAvailable: 3, selector: {matchLabels: {app: db}}}
status: {disruptionsAllowed: 0}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web}]
spec:
  nodeName: ip-10-0-4-7
  terminationGracePeriodSeconds: 30
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: db
  namespace: shop
  labels: {app: db}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db}]
spec:
  nodeName: ip-10-0-4-7
  terminationGracePeriodSeconds: 120
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: logs
  namespace: ops
  labels: {app: logs}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs}]
spec:
  nodeName: ip-10-0-4-7
  terminationGracePeriodSeconds: 20
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: cni
  namespace: kube-system
  labels: {app: cni}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: cni}]
spec:
  nodeName: ip-10-0-4-7
  terminationGracePeriodSeconds: 10
  priorityClassName: system-node-critical
  priority: 2000001000
  tolerations: [{operator: Exists}]
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
