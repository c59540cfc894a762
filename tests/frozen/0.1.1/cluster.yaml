apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: "general"
  resourceVersion: "1"
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4", "mortise/resumed": "2027-03-10T10:30:00Z", "mortise/lint-ignore": "redundant-budget: kept for the next freeze"}
spec: {"disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}, {"nodes": "100%", "reasons": ["Empty"]}]}, "template": {"spec": {"nodeClassRef": {"group": "example.com", "kind": "Class", "name": "default"}, "requirements": []}}}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: "payments"
  resourceVersion: "1"
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4", "mortise/paused": "{\"by\":\"on-call\",\"why\":\"incident 42\",\"since\":\"2027-03-10T10:00:00Z\",\"until\":\"2027-03-10T14:00:00Z\",\"allPools\":true,\"gatesBefore\":[null,2,null]}"}
spec: {"disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "10%"}, {"nodes": "0000", "reasons": ["Empty"]}, {"nodes": "0000", "reasons": ["Drifted"]}, {"nodes": "0000", "reasons": ["Underutilized"]}]}, "template": {"spec": {"nodeClassRef": {"group": "example.com", "kind": "Class", "name": "default"}, "requirements": []}}}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: "first"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4"}
spec: {"expireAfter": "Never"}
status: {"providerID": "first", "conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}, {"type": "Drifted", "status": "True", "reason": "AMIDrift", "lastTransitionTime": "2027-03-10T11:01:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: "first"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"mortise/ignore": "true"}
spec: {"providerID": "first"}
status: {"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: "on-first"
  namespace: "shop"
  labels: {"app": "web", "pod-template-hash": "7d9f8"}
  ownerReferences: [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-7d9f8", "uid": "1", "controller": true}]
spec: {"nodeName": "first", "containers": [{"name": "main", "image": "app"}]}
status: {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: "held"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4"}
spec: {"expireAfter": "Never"}
status: {"providerID": "held", "conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}, {"type": "Drifted", "status": "True", "reason": "AMIDrift", "lastTransitionTime": "2027-03-10T11:02:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: "held"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"karpenter.sh/do-not-disrupt": "true", "mortise/hold": "canary since 2027-03-10T11:03:00Z", "mortise/hold-cause": "canary: the first step soaks as-of 2027-03-10T11:04:00Z", "mortise/hold-until": "2027-03-10T12:30:00Z"}
spec: {"providerID": "held"}
status: {"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: "on-held"
  namespace: "shop"
  labels: {"app": "web", "pod-template-hash": "7d9f8"}
  ownerReferences: [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-7d9f8", "uid": "1", "controller": true}]
spec: {"nodeName": "held", "containers": [{"name": "main", "image": "app"}]}
status: {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: "new"
  resourceVersion: "1"
  creationTimestamp: "2027-03-10T11:15:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4"}
spec: {"expireAfter": "Never"}
status: {"providerID": "new", "conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": "2027-03-10T11:15:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: "new"
  resourceVersion: "1"
  creationTimestamp: "2027-03-10T11:15:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {}
spec: {"providerID": "new"}
status: {"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: "on-new"
  namespace: "shop"
  labels: {"app": "web", "pod-template-hash": "7d9f8"}
  ownerReferences: [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-7d9f8", "uid": "1", "controller": true}]
spec: {"nodeName": "new", "containers": [{"name": "main", "image": "app"}]}
status: {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2027-03-10T11:15:00Z"}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: "asked"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4", "mortise/requested": "{\"by\":\"on-call\",\"why\":\"bad disk\",\"since\":\"2027-03-10T11:50:00Z\"}"}
spec: {"expireAfter": "Never"}
status: {"providerID": "asked", "conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: "asked"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {}
spec: {"providerID": "asked"}
status: {"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: "on-asked"
  namespace: "shop"
  labels: {"app": "web", "pod-template-hash": "7d9f8"}
  ownerReferences: [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-7d9f8", "uid": "1", "controller": true}]
spec: {"nodeName": "asked", "containers": [{"name": "main", "image": "app"}]}
status: {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: "stale"
  resourceVersion: "1"
  creationTimestamp: "2027-03-01T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4"}
spec: {"expireAfter": "Never"}
status: {"providerID": "stale", "conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": "2027-03-01T00:00:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: "stale"
  resourceVersion: "1"
  creationTimestamp: "2027-03-01T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"kernel": "5.10"}
spec: {"providerID": "stale"}
status: {"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: "on-stale"
  namespace: "shop"
  labels: {"app": "web", "pod-template-hash": "7d9f8"}
  ownerReferences: [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-7d9f8", "uid": "1", "controller": true}]
spec: {"nodeName": "stale", "containers": [{"name": "main", "image": "app"}]}
status: {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2027-03-01T00:00:00Z"}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: "paused"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "payments", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {"karpenter.sh/nodepool-hash": "222", "karpenter.sh/nodepool-hash-version": "v4"}
spec: {"expireAfter": "Never"}
status: {"providerID": "paused", "conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}, {"type": "Drifted", "status": "True", "reason": "AMIDrift", "lastTransitionTime": "2027-03-10T11:02:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: "paused"
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {"karpenter.sh/nodepool": "payments", "karpenter.sh/initialized": "true", "zone": "a"}
  annotations: {}
spec: {"providerID": "paused"}
status: {"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: "on-paused"
  namespace: "shop"
  labels: {"app": "web", "pod-template-hash": "7d9f8"}
  ownerReferences: [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-7d9f8", "uid": "1", "controller": true}]
spec: {"nodeName": "paused", "containers": [{"name": "main", "image": "app"}]}
status: {"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2027-03-08T00:00:00Z"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: "waiting"
  namespace: "shop"
  creationTimestamp: "2027-03-10T11:58:00Z"
spec: {"containers": [{"name": "main", "image": "app"}]}
status: {"phase": "Pending"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "web"
  namespace: "shop"
  labels: {"tier": "front"}
spec: {"replicas": 6, "paused": false}
---
apiVersion: mortise/v1
kind: Fact
metadata:
  name: "alerts"
observedAt: "2027-03-10T11:59:00Z"
value: [{"labels": {"alertname": "DiskFull"}, "value": 1}]
---
apiVersion: mortise/v1
kind: Fact
metadata:
  name: "freeze"
observedAt: "2027-03-10T11:59:00Z"
error: it answers with status 503
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "mortise-history"
  namespace: "mortise"
data:
  history.json: '{"version":1,"knownSince":"2027-03-01T00:00:00Z","disruptions":[{"node":"gone","claim":"general-gone","pool":"general","reason":"OldKernel","startedAt":"2027-03-10T11:10:00Z","labels":{"topology.kubernetes.io/zone":"a"},"workloads":["shop/Deployment/web"],"plugin":"rules","cause":"kernel 5.10","endedAt":"2027-03-10T11:20:00Z","replacement":"new"},{"node":"going","claim":"general-going","pool":"general","reason":"Drifted","startedAt":"2027-03-10T11:40:00Z","labels":{},"underWay":true}],"poolEvents":[{"at":"2027-03-10T10:00:00Z","pool":"general","kind":"Paused","message":"The pool is paused."},{"at":"2027-03-10T10:30:00Z","pool":"general","kind":"Resumed","message":"The pool is no longer paused."},{"at":"2027-03-10T10:40:00Z","pool":"general","kind":"RolloutEnded","message":"No drifted node is left."},{"at":"2027-03-10T11:00:00Z","pool":"general","kind":"RolloutStarted","message":"The nodes began to drift."},{"at":"2027-03-10T11:05:00Z","pool":"general","kind":"RolloutHalted","message":"The rollout has stopped."},{"at":"2027-03-10T11:08:00Z","pool":"general","kind":"RolloutContinued","message":"The rollout goes on."}],"downtimes":[{"from":"2027-03-10T09:00:00Z","until":"2027-03-10T09:01:00Z"}],"rollouts":{"general":{"beganAt":"2027-03-10T11:00:00Z","template":"6962a282152684ee","troubles":[{"node":"bad","hasJoined":true,"pod":"shop/on-bad","since":"2027-03-10T11:21:00Z","until":"2027-03-10T11:35:00Z","claim":"general-bad","workload":"shop/Deployment/web"}]}},"reasonsSince":{"OldKernel":{"stale":"2027-03-02T00:00:00Z"}}}'
  controller.json: '{"identity":"mortise-0","version":"0.1.0","config":"version: 1\n","configLoadedAt":"2027-03-10T09:01:00Z","configError":"line 2: unknown key","karpenterVersion":"1.14.1","problems":["Writes are refused."]}'
