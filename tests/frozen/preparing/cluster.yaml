apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec: {disruption: {consolidateAfter: Never}}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: old, labels: {karpenter.sh/nodepool: general}, creationTimestamp: "2027-03-09T12:00:00Z"}
status:
  providerID: old
  conditions: [{type: Drifted, status: "True", lastTransitionTime: "2027-03-10T11:00:00Z"}]
---
apiVersion: v1
kind: Node
metadata:
  name: old
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: "true"}
  annotations:
    mortise/cordon: mortise since 2027-03-10T11:58:00Z
    mortise/preparing: '{"reason":"Drifted","since":"2027-03-10T11:58:00Z","until":"2027-03-10T12:28:00Z","step":"ask","message":"ask-first waits for an answer"}'
spec: {providerID: old, unschedulable: true}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {replicas: 1, template: {metadata: {labels: {mortise/start-first: "true"}}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-h-1
  namespace: shop
  labels: {mortise/start-first: "true", mortise/detached: h}
  annotations:
    mortise/move: '{"since":"2027-03-10T11:59:00Z","readyPods":1,"hold":"3660s","replaced":{"karpenter.sh/do-not-disrupt":"false"}}'
    karpenter.sh/do-not-disrupt: 3660s
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-h, uid: web-h, controller: false}]
spec: {nodeName: old}
status: {phase: Running, startTime: "2027-03-10T11:00:00Z", conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: db
  namespace: shop
  labels: {mortise/ask-first: "true"}
  annotations:
    mortise/asked: 6b913ac8 Drifted until 2027-03-10T12:28:00Z
    mortise/answer: 6b913ac8 done
spec: {nodeName: old}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: policy.mortise/v1
kind: Gate
metadata: {name: mortise}
guard: {user: "system:serviceaccount:karpenter:karpenter", until: "2027-03-10T12:00:40Z", pods: [shop/db, shop/web-h-1]}
spec: {}
