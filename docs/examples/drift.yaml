# Six drifted nodes, one for each row of the table on drift in ../disruption.md.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption:
    consolidateAfter: Never
    budgets: [{nodes: "100%"}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec: {minAvailable: 2, selector: {matchLabels: {app: db}}}
status: {disruptionsAllowed: 0}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: free, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: Never}
status:
  providerID: example://free
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: free
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
spec: {providerID: example://free}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-free
  namespace: shop
  labels: {app: web}
spec: {nodeName: free}
status: {phase: Running}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: pdb, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: Never}
status:
  providerID: example://pdb
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: pdb
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
spec: {providerID: example://pdb}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-pdb
  namespace: shop
  labels: {app: db}
spec: {nodeName: pdb}
status: {phase: Running}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: pod, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: Never}
status:
  providerID: example://pod
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: pod
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
spec: {providerID: example://pod}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: job-pod
  namespace: etl
  labels: {app: job}
  annotations: {karpenter.sh/do-not-disrupt: "true"}
spec: {nodeName: pod}
status: {phase: Running}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: pdb-deadline, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: Never, terminationGracePeriod: 1h}
status:
  providerID: example://pdb-deadline
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: pdb-deadline
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
spec: {providerID: example://pdb-deadline}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-pdb-deadline
  namespace: shop
  labels: {app: db}
spec: {nodeName: pdb-deadline}
status: {phase: Running}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: pod-deadline, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: Never, terminationGracePeriod: 1h}
status:
  providerID: example://pod-deadline
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: pod-deadline
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
spec: {providerID: example://pod-deadline}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: job-pod-deadline
  namespace: etl
  labels: {app: job}
  annotations: {karpenter.sh/do-not-disrupt: "true"}
spec: {nodeName: pod-deadline}
status: {phase: Running}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: node-deadline, labels: {karpenter.sh/nodepool: general}}
spec: {expireAfter: Never, terminationGracePeriod: 1h}
status:
  providerID: example://node-deadline
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-deadline
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
  annotations: {karpenter.sh/do-not-disrupt: "true"}
spec: {providerID: example://node-deadline}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-node-deadline
  namespace: shop
  labels: {app: web}
spec: {nodeName: node-deadline}
status: {phase: Running}
