# Twelve made-up nodes of different ages, for `mortise simulate` at 2027-03-10T12:00:00Z.
apiVersion: v1
kind: List
items:
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: general}
  spec:
    disruption:
      consolidateAfter: Never
      budgets: [{nodes: '1'}, {nodes: '0', schedule: 0 7 * * mon-fri, duration: 12h}]
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db, namespace: data}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-0, creationTimestamp: '2027-03-08T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-0}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-1-11, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: a}}, spec: {providerID: i-0}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-0, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-1-11, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-1, creationTimestamp: '2027-03-06T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-1}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-2-18, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: b}}, spec: {providerID: i-1}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-1, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-2-18, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-2, creationTimestamp: '2027-03-09T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-2}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-3-25, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: c}}, spec: {providerID: i-2}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-2, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-3-25, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-3, creationTimestamp: '2027-03-04T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-3}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-1-32, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: a}}, spec: {providerID: i-3}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-3, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-1-32, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-4, creationTimestamp: '2027-03-07T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-4}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-2-39, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: b}}, spec: {providerID: i-4}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-4, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-2-39, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-5, creationTimestamp: '2027-02-11T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-5}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-3-46, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: c}}, spec: {providerID: i-5}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-5, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-3-46, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-6, creationTimestamp: '2027-03-08T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-6}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-1-53, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: a}}, spec: {providerID: i-6}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-6, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-1-53, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-7, creationTimestamp: '2027-03-05T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-7}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-2-60, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: b}}, spec: {providerID: i-7}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-7, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-2-60, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-8, creationTimestamp: '2027-02-10T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-8}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-3-67, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: c}}, spec: {providerID: i-8}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-8, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-3-67, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-9, creationTimestamp: '2027-03-09T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-9}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-1-74, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: a}}, spec: {providerID: i-9}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-9, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-1-74, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-10, creationTimestamp: '2027-03-06T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-10}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-2-81, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: b}}, spec: {providerID: i-10}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: db-10, namespace: data, labels: {app: db}}, spec: {nodeName: ip-10-0-2-81, terminationGracePeriodSeconds: 2400}}

- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: general-11, creationTimestamp: '2027-03-07T06:00:00Z', labels: {karpenter.sh/nodepool: general}}, status: {providerID: i-11}}
- {apiVersion: v1, kind: Node, metadata: {name: ip-10-0-3-88, labels: {karpenter.sh/initialized: 'true', topology.kubernetes.io/zone: c}}, spec: {providerID: i-11}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: worker-11, namespace: shop, labels: {app: worker}}, spec: {nodeName: ip-10-0-3-88, terminationGracePeriodSeconds: 2400}}
