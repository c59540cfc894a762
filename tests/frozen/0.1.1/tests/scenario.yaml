name: every key that came with facts and recorded scenarios
settings:
  vetoes:
    - {when: 'node.name == "patched" && size(cluster.pendingPods) > 0 && size(facts.alerts) > 0', message: pods wait}
    - {when: 'node.name == "overdue"', message: too late}
karpenter: {version: "1.14"}
maxHold: 7d
facts: {alerts: [{labels: {alertname: DiskFull}, value: 1}]}
pendingPods: [{name: waiting}]
nodes:
  - name: patched
    drifted: true
    allocatable: {cpu: 8}
    node: {status: {nodeInfo: {kubeletVersion: v1.30.0}}}
    nodeClaim: {status: {imageID: ami-1}}
    pods: [{name: web, pod: {status: {qosClass: Burstable}}}]
  - {name: overdue, age: 9d, drifted: 8d}
expect:
  patched: {verdict: blocked, message: pods wait}
  overdue: disrupt Drifted
---
name: a fact that failed
settings: {vetoes: [{when: size(facts.alerts) > 0}]}
failedFacts: {alerts: it is down}
nodes: [{name: a, drifted: true, expect: blocked}]
error: it is down
