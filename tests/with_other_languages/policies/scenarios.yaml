name: every call
settings: {node: probed}
allowFields: ["pod:/spec", "node:/spec", "nodepool:/metadata"]
facts:
  prices:
    price: 0.25
    list: [null, true, -9000000000, 1.5, zürich, [1, 2], {a: 1}]
    items: [{metadata: {namespace: default, name: web}}]
failedFacts: {broken: it is down}
history: [{reason: Drifted, ago: 50m, pool: default}]
pendingPods: [{name: waiting}]
warning: it warns
objects:
  - apiVersion: mortise/v1
    kind: Catalog
    zones: [a]
    types:
      huge: {capacity: {cpu: 64, memory: 16Gi}, prices: {on-demand: 2.5}}
      large: {capacity: {cpu: 16, memory: 16Gi}, prices: {on-demand: 0.75}}
nodes:
  - {name: first, drifted: 2h, age: 9d, expect: disrupt Drifted}
  - {name: fresh, age: 40m, pods: [{name: crashing, ready: false, age: 10m}]}
  - {name: proposed, pool: other, expect: {reason: Conformed, message: déjà vu}}
  - {name: stopped, drifted: true, expect: {verdict: blocked, message: it is stopped, until: never}}
  - name: probed
    drifted: true
    zone: a
    labels: {team: ops, node.kubernetes.io/instance-type: huge}
    annotations: {team: night}
    terminationGracePeriod: 1h
    allocatable: {cpu: 64}
    nodeClaim: {metadata: {annotations: {team: day}}}
    pods:
      - {name: web, owner: ReplicaSet/web, labels: {team: ops}, annotations: {team: front}, cpu: 250m, priority: -3}
      - {name: worker, cpu: 10, ready: false, spec: {terminationGracePeriodSeconds: 7200}}
    expect: {verdict: blocked, score: -7, message: it costs 0.25, until: 2027-03-10T12:01:00Z}
---
name: refused settings
settings: {node: ""}
error: name a node
---
name: an error affects one node
settings: {node: none}
allowFields: ["pod:/spec", "node:/spec", "nodepool:/metadata"]
facts: {prices: {}, broken: {}}
nodes: [{name: failing}, {name: proposed, expect: disrupt Conformed}]
error: it fails here
---
name: a crash keeps its message, and voids every answer
settings: {node: none}
allowFields: ["pod:/spec", "node:/spec", "nodepool:/metadata"]
facts: {prices: {}, broken: {}}
nodes: [{name: crashing}, {name: proposed, expect: keep}]
error: it crashes here
---
name: a failed fact affects the node that asks for it
settings: {node: none}
allowFields: ["pod:/spec", "node:/spec", "nodepool:/metadata"]
facts: {prices: {}}
failedFacts: {broken: it is down}
nodes: [{name: uninformed}, {name: proposed, expect: disrupt Conformed}]
error: it is down
---
name: every step
settings: {node: none}
allowFields: ["pod:/spec", "node:/spec", "nodepool:/metadata"]
facts: {prices: {}, broken: {}}
nodes:
  - name: prepared
    drifted: true
    pods: [{name: web, owner: Deployment/web, labels: {mortise/start-first: "true", mortise/ask-first: "true"}}]
    expect:
      verdict: preparing
      message: it goes for Drifted
      steps: [cordon running, wait running, wait-for default/web running, ask default/web queued, start-successor default/web in-drain]
