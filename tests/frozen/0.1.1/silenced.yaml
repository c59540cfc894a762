# mortise-ignore always-blocked: frozen until the audit ends
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: payments
  annotations:
    mortise/lint-ignore: "redundant-budget: kept for when the freeze ends"
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: "0"}, {nodes: "1"}]
  template:
    spec:
      nodeClassRef: {group: example.com, kind: Class, name: default}
      requirements: []
