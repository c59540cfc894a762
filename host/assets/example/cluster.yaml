# The cluster of `mortise plan --example`, at 2027-03-10T12:00:00Z. It is made up, and has only the
# fields that mortise reads, and images.

# Each reason has its own limit: 1, 1 and 0 from 07:00 to 03:00, and 2 otherwise.
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general, annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}}
spec:
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 30m
    budgets:
    - {nodes: '2'}
    - {nodes: '1', reasons: [Empty, Drifted], schedule: 0 7 * * *, duration: 20h}
    - {nodes: '0', reasons: [Underutilized], schedule: 0 7 * * *, duration: 20h}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}

# Workers and their stores, mostly on spot machines.
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch, annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}}
spec:
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 5m
    budgets:
    - {nodes: 40%}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: []
      terminationGracePeriod: 1h
      taints:
      - {key: workload, value: batch, effect: NoSchedule}

# A shutdown of a minute. AL2023 keeps its last 30 seconds for critical pods.
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiSelectorTerms: [{alias: al2023@latest}]
  userData: |
    apiVersion: node.eks.aws/v1alpha1
    kind: NodeConfig
    spec:
      kubelet:
        config:
          shutdownGracePeriod: 1m

# PodDisruptionBudgets.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
status: {disruptionsAllowed: 1}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}
status: {disruptionsAllowed: 0}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: queue, namespace: etl}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: queue}}}
status: {disruptionsAllowed: 0}

# Empty, and first in line.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-f6qtg, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1a/i-04da4f9fc3c6da5d7
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-14
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1a, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1a/i-04da4f9fc3c6da5d7'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: log-agent-ddbqw
  namespace: kube-system
  labels: {app: log-agent}
  ownerReferences:
  - {apiVersion: apps/v1, kind: DaemonSet, name: log-agent, controller: true}
spec:
  nodeName: ip-10-0-1-14
  containers:
  - {name: log-agent, image: 'example.com/log-agent:1', resources: {requests: {cpu: 100m, memory: 1Gi}}}
  tolerations:
  - {operator: Exists}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Drifted, but the empty node has taken the one slot.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-87ckv, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1b/i-04a14876aeaff1a09
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  - {type: Drifted, status: 'True', reason: AMIDrift, lastTransitionTime: '2027-03-10T10:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-31
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1b, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1b/i-04a14876aeaff1a09'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-wpl7h
  namespace: shop
  labels: {app: web}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}
spec:
  nodeName: ip-10-0-2-31
  containers:
  - {name: web, image: 'example.com/web:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Old, and held by a PDB.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-ljb92, creationTimestamp: '2027-02-22T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1c/i-01b2ed40ed3addccb
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-02-22T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-8
  creationTimestamp: '2027-02-22T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1c, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1c/i-01b2ed40ed3addccb'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  labels: {app: db}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}
spec:
  nodeName: ip-10-0-3-8
  containers:
  - {name: db, image: 'example.com/db:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data-db-0}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Its pods fit elsewhere, and the budget for that is 0 until 03:00.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-8ljhm, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1a/i-042a00403ce80c4b0
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-77
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1a, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1a/i-042a00403ce80c4b0'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-m26pd
  namespace: shop
  labels: {app: api}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api, controller: true}
spec:
  nodeName: ip-10-0-1-77
  containers:
  - {name: api, image: 'example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-zn4qv
  namespace: shop
  labels: {app: api}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api, controller: true}
spec:
  nodeName: ip-10-0-1-77
  containers:
  - {name: api, image: 'example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-khktl
  namespace: shop
  labels: {app: api}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api, controller: true}
spec:
  nodeName: ip-10-0-1-77
  containers:
  - {name: api, image: 'example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Its pods fit elsewhere too, but churn-guard finds it too young.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-9w9mb, creationTimestamp: '2027-03-10T11:10:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1b/i-0f1cfd99216df6486
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-10T11:10:00Z'}
  lastPodEventTime: '2027-03-10T11:15:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-120
  creationTimestamp: '2027-03-10T11:10:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1b, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1b/i-0f1cfd99216df6486'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-mx5m7
  namespace: shop
  labels: {app: api}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api, controller: true}
spec:
  nodeName: ip-10-0-2-120
  containers:
  - {name: api, image: 'example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T11:15:00Z', conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-vjrrz
  namespace: shop
  labels: {app: api}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: api, controller: true}
spec:
  nodeName: ip-10-0-2-120
  containers:
  - {name: api, image: 'example.com/api:1', resources: {requests: {cpu: 500m, memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T11:15:00Z', conditions: [{type: Ready, status: 'True'}]}

# Busy.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-shkml, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1a/i-06e58d5ca49c7b59b
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-203
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1a, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1a/i-06e58d5ca49c7b59b'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-98cdc
  namespace: shop
  labels: {app: web}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}
spec:
  nodeName: ip-10-0-1-203
  containers:
  - {name: web, image: 'example.com/web:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Busy.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-lvw2t, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1b/i-0a05885ac7671863c
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-9
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1b, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1b/i-0a05885ac7671863c'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-5ng4j
  namespace: shop
  labels: {app: web}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}
spec:
  nodeName: ip-10-0-2-9
  containers:
  - {name: web, image: 'example.com/web:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Busy.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-j22sl, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1c/i-069ace91311021c9e
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-41
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1c, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1c/i-069ace91311021c9e'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-hpr6x
  namespace: shop
  labels: {app: web}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}
spec:
  nodeName: ip-10-0-3-41
  containers:
  - {name: web, image: 'example.com/web:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Busy.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-wjnf9, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '2960', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: 720h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1c/i-0a26a25c852175b7a
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-166
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1c, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1c/i-0a26a25c852175b7a'}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-c5kl7
  namespace: shop
  labels: {app: web}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}
spec:
  nodeName: ip-10-0-3-166
  containers:
  - {name: web, image: 'example.com/web:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Under a spot notice.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-kfnhm, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1a/i-09d8cf4d4950b16ff
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-52
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: spot, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1a, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1a/i-09d8cf4d4950b16ff', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-sbcp5
  namespace: etl
  labels: {app: worker}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: worker, controller: true}
spec:
  nodeName: ip-10-0-1-52
  containers:
  - {name: worker, image: 'example.com/worker:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Event
metadata: {name: ip-10-0-1-52.18c5f0a1, namespace: default}
involvedObject: {kind: Node, name: ip-10-0-1-52}
reason: SpotInterrupted
type: Warning
lastTimestamp: '2027-03-10T11:59:30Z'

# Already on its way out.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-m64nb, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1b/i-0e55b85dd1525f363
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  - {type: Drifted, status: 'True', reason: AMIDrift, lastTransitionTime: '2027-03-10T07:00:00Z'}
  - {type: DisruptionReason, status: 'True', reason: Drifted, lastTransitionTime: '2027-03-10T11:56:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-87
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: spot, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1b, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1b/i-0e55b85dd1525f363', taints: [{key: workload, value: batch, effect: NoSchedule}, {key: karpenter.sh/disrupted,
      effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-nmng7
  namespace: etl
  labels: {app: worker}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: worker, controller: true}
spec:
  nodeName: ip-10-0-2-87
  containers:
  - {name: worker, image: 'example.com/worker:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Drifted. It is spot, so it scores higher, and its grace period takes it past a PDB.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-z49dm, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1c/i-06911c9dda6e46653
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  - {type: Drifted, status: 'True', reason: AMIDrift, lastTransitionTime: '2027-03-10T09:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-19
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: spot, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1c, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1c/i-06911c9dda6e46653', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: queue-zjsmg
  namespace: etl
  labels: {app: queue}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: queue, controller: true}
spec:
  nodeName: ip-10-0-3-19
  containers:
  - {name: queue, image: 'example.com/queue:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Drifted, and held by hand.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-zhnxb, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1a/i-061b2ceba40031ad6
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  - {type: Drifted, status: 'True', reason: AMIDrift, lastTransitionTime: '2027-03-10T07:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-130
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1a, node.kubernetes.io/instance-type: m6i.xlarge}
  annotations: {karpenter.sh/do-not-disrupt: 'true'}
spec: {providerID: 'aws:///eu-west-1a/i-061b2ceba40031ad6', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-pcshp
  namespace: etl
  labels: {app: worker}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: worker, controller: true}
spec:
  nodeName: ip-10-0-1-130
  containers:
  - {name: worker, image: 'example.com/worker:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Older than max-age allows.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-pmxfs, creationTimestamp: '2027-02-23T08:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1b/i-0cde9d231c8a38e7b
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-02-23T08:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-45
  creationTimestamp: '2027-02-23T08:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1b, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1b/i-0cde9d231c8a38e7b', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-jrjfc
  namespace: etl
  labels: {app: worker}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: worker, controller: true}
spec:
  nodeName: ip-10-0-2-45
  containers:
  - {name: worker, image: 'example.com/worker:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# As old, with a Job that asks for six hours.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-6hz4g, creationTimestamp: '2027-02-23T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1c/i-00e2637300fecf10e
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-02-23T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-201
  creationTimestamp: '2027-02-23T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: on-demand, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1c, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1c/i-00e2637300fecf10e', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: export-zcwtx
  namespace: etl
  labels: {app: export}
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: export, controller: true}
  annotations: {karpenter.sh/do-not-disrupt: 6h}
spec:
  nodeName: ip-10-0-3-201
  containers:
  - {name: export, image: 'example.com/export:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Busy, and a week old.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-cf9vm, creationTimestamp: '2027-03-01T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1a/i-052496e1e3fc24ec0
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-01T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-240
  creationTimestamp: '2027-03-01T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: spot, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1a, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1a/i-052496e1e3fc24ec0', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-7r2jt
  namespace: etl
  labels: {app: worker}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: worker, controller: true}
spec:
  nodeName: ip-10-0-1-240
  containers:
  - {name: worker, image: 'example.com/worker:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Busy.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-srtck, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1b/i-03deaaddd33a760e1
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-2-163
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: spot, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1b, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1b/i-03deaaddd33a760e1', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-rsk2r
  namespace: etl
  labels: {app: worker}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: worker, controller: true}
spec:
  nodeName: ip-10-0-2-163
  containers:
  - {name: worker, image: 'example.com/worker:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# Busy.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-tjccl, creationTimestamp: '2027-03-07T12:00:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1c/i-037396957d4bf8115
  conditions:
  - {type: Initialized, status: 'True', lastTransitionTime: '2027-03-07T12:00:00Z'}
  lastPodEventTime: '2027-03-10T09:00:00Z'
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-3-72
  creationTimestamp: '2027-03-07T12:00:00Z'
  labels: {karpenter.sh/nodepool: batch, karpenter.sh/capacity-type: spot, karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: eu-west-1c, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1c/i-037396957d4bf8115', taints: [{key: workload, value: batch, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-lkvj7
  namespace: etl
  labels: {app: worker}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: worker, controller: true}
spec:
  nodeName: ip-10-0-3-72
  containers:
  - {name: worker, image: 'example.com/worker:1', resources: {requests: {cpu: '3', memory: 1Gi}}}
  tolerations:
  - {key: workload, value: batch}
  nodeSelector: {karpenter.sh/nodepool: batch}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# The replacement for the node that is leaving.
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: batch-lgncn, creationTimestamp: '2027-03-10T11:56:00Z', annotations: {karpenter.sh/nodepool-hash: '4817', karpenter.sh/nodepool-hash-version: v3}, labels: {karpenter.sh/nodepool: batch}}
spec: {expireAfter: 720h, terminationGracePeriod: 1h, nodeClassRef: {kind: EC2NodeClass, name: default}}
status:
  providerID: aws:///eu-west-1b/i-06ac9573d3b416610
  conditions:
  - {type: Initialized, status: Unknown, lastTransitionTime: '2027-03-10T11:56:00Z'}

# Not managed by Karpenter.
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-1-5
  creationTimestamp: '2026-12-10T12:00:00Z'
  labels: {eks.amazonaws.com/nodegroup: system, topology.kubernetes.io/zone: eu-west-1a, node.kubernetes.io/instance-type: m6i.xlarge}
spec: {providerID: 'aws:///eu-west-1a/i-01dea467190ba65d0', taints: [{key: CriticalAddonsOnly, effect: NoSchedule}]}
status: {allocatable: {cpu: 3920m, memory: 14Gi, pods: '58'}, nodeInfo: {kubeletVersion: v1.34.1}, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: karpenter-xq228
  namespace: kube-system
  labels: {app: karpenter}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: karpenter, controller: true}
spec:
  nodeName: ip-10-0-1-5
  containers:
  - {name: karpenter, image: 'example.com/karpenter:1', resources: {requests: {cpu: '1', memory: 1Gi}}}
  tolerations:
  - {operator: Exists}
status: {phase: Running, startTime: '2027-03-10T09:00:00Z', conditions: [{type: Ready, status: 'True'}]}

# The instance types that the pools may launch. The prices are made up too.
---
apiVersion: mortise/v1
kind: Catalog
metadata: {name: eu-west-1}
source: the example
observedAt: '2027-03-10T06:00:00Z'
zones: [eu-west-1a, eu-west-1b, eu-west-1c]
types:
  m6i.large:
    capacity: {cpu: 1930m, memory: 6Gi, pods: 29}
    prices: {on-demand: 0.1, spot: 0.04}
  m6i.xlarge:
    capacity: {cpu: 3920m, memory: 14Gi, pods: 58}
    prices: {on-demand: 0.2, spot: 0.08}
  m6i.2xlarge:
    capacity: {cpu: 7910m, memory: 29Gi, pods: 58}
    prices: {on-demand: 0.4, spot: 0.16}
