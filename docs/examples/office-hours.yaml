# Meant as "disrupt only in office hours". See ../disruption.md for what it does.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: office
spec:
  disruption:
    consolidateAfter: 5m
    budgets:
      - nodes: "2"
        schedule: "0 9 * * mon-fri"
        duration: 8h
