apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
  resourceVersion: "1"
  annotations: {karpenter.sh/nodepool-hash: "222", karpenter.sh/nodepool-hash-version: v4}
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: 100%}, {nodes: "0000", reasons: [Drifted]}]
  template: {"spec": {"nodeClassRef": {"group": "example.com", "kind": "Class", "name": "default"}, "requirements": []}}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: held
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/nodepool-hash: '222'
    karpenter.sh/nodepool-hash-version: 'v4'
spec: {expireAfter: Never}
status: {providerID: held, conditions: [{type: Drifted, status: "True", reason: AMIDrift, lastTransitionTime: "2027-03-10T11:55:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: held
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/do-not-disrupt: 'true'
    mortise/hold: 'calendar since 2027-03-10T10:00:00Z'
    mortise/replaced: 'false'
spec: {providerID: held}
status: {allocatable: {pods: "9"}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-held
  labels: {app: web}
  namespace: shop
spec: {nodeName: held, containers: [{name: main, image: app}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: ignored
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/nodepool-hash: '222'
    karpenter.sh/nodepool-hash-version: 'v4'
spec: {expireAfter: Never}
status: {providerID: ignored}
---
apiVersion: v1
kind: Node
metadata:
  name: ignored
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    mortise/ignore: 'true'
spec: {providerID: ignored}
status: {allocatable: {pods: "9"}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-ignored
  namespace: shop
spec: {nodeName: ignored, containers: [{name: main, image: app}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: marked
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/nodepool-hash: 'mortise-222'
    karpenter.sh/nodepool-hash-version: 'v4'
    mortise/reason: 'Frozen'
    mortise/mark: '{"since":"2027-03-10T11:55:00Z","hashVersion":"v4","template":"0e8321ea3e655a80"}'
spec: {expireAfter: Never}
status: {providerID: marked, conditions: [{type: Drifted, status: "True", reason: NodePoolDrifted, lastTransitionTime: "2027-03-10T11:55:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: marked
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
spec: {providerID: marked}
status: {allocatable: {pods: "9"}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-marked
  namespace: shop
spec: {nodeName: marked, containers: [{name: main, image: app}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: marked-before-upgrade
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/nodepool-hash: 'mortise-111'
    karpenter.sh/nodepool-hash-version: 'v4'
    mortise/reason: 'Frozen'
    mortise/mark: '{"since":"2027-03-10T11:55:00Z","hashVersion":"v3","template":"0e8321ea3e655a80"}'
spec: {expireAfter: Never}
status: {providerID: marked-before-upgrade, conditions: [{type: Drifted, status: "True", reason: NodePoolDrifted, lastTransitionTime: "2027-03-10T11:55:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: marked-before-upgrade
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
spec: {providerID: marked-before-upgrade}
status: {allocatable: {pods: "9"}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-marked-before-upgrade
  namespace: shop
spec: {nodeName: marked-before-upgrade, containers: [{name: main, image: app}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: offered
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/nodepool-hash: '222'
    karpenter.sh/nodepool-hash-version: 'v4'
spec: {expireAfter: Never}
status: {providerID: offered, conditions: [{type: Drifted, status: "True", reason: AMIDrift, lastTransitionTime: "2027-03-10T11:55:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: offered
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    mortise/turn: 'Drifted since 2027-03-10T11:58:00Z'
spec: {providerID: offered}
status: {allocatable: {pods: "9"}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-offered
  namespace: shop
spec: {nodeName: offered, containers: [{name: main, image: app}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: passed-over
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/nodepool-hash: '222'
    karpenter.sh/nodepool-hash-version: 'v4'
    mortise/attempt: 'Frozen withdrawn-until 2027-03-10T12:10:00Z'
spec: {expireAfter: Never}
status: {providerID: passed-over, conditions: [{type: Drifted, status: "True", reason: AMIDrift, lastTransitionTime: "2027-03-10T11:55:00Z"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: passed-over
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    mortise/attempt: 'Drifted passed-over-until 2027-03-10T12:20:00Z'
spec: {providerID: passed-over}
status: {allocatable: {pods: "9"}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-passed-over
  namespace: shop
spec: {nodeName: passed-over, containers: [{name: main, image: app}]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: windowed
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
  annotations:
    karpenter.sh/nodepool-hash: '222'
    karpenter.sh/nodepool-hash-version: 'v4'
spec: {expireAfter: Never}
status: {providerID: windowed}
---
apiVersion: v1
kind: Node
metadata:
  name: windowed
  resourceVersion: "1"
  creationTimestamp: "2027-03-08T00:00:00Z"
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true", zone: a}
spec: {providerID: windowed}
status: {allocatable: {pods: "9"}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-windowed
  namespace: shop
  annotations:
    mortise/schedule: '0 22 * * *'
    mortise/duration: '2h'
    mortise/time-zone: 'Asia/Tokyo'
spec: {nodeName: windowed, containers: [{name: main, image: app}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: mortise-history, namespace: mortise}
data:
  history.json: '{"version":1,"knownSince":"2027-03-01T00:00:00Z","gapUntil":"2027-03-02T00:00:00Z","disruptions":[{"node":"gone","claim":"general-gone","pool":"general","reason":"Frozen","startedAt":"2027-03-10T11:30:00Z","labels":{"topology.kubernetes.io/zone":"a"}},{"node":"marked","claim":"marked","pool":"general","reason":"Frozen","startedAt":"2027-03-10T11:55:00Z","pending":true,"labels":{}}]}'
