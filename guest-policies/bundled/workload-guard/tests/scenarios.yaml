name: a Job holds its node for at most maxHold
settings: {runningJobs: true, maxHold: 6h}
nodes:
  - name: running
    drifted: true
    pods: [{name: a, owner: Job/a, age: 5h}, {name: b, owner: Job/b, age: 1h}]
    expect: {verdict: blocked, message: default/b runs a Job, until: 2027-03-10T17:00:00Z}
  - {name: overdue, drifted: true, pods: [{name: c, owner: Job/c, age: 6h}], expect: disrupt}
  - name: done
    drifted: true
    pods: [{name: d, owner: Job/d, phase: Succeeded}, {name: web}]
    expect: disrupt
---
name: a replica on a node that is picked, leaving or not ready is no cover
settings: {lastReadyReplica: true}
nodes:
  - {name: a, drifted: true, pods: [{name: web-1, owner: ReplicaSet/web}], expect: disrupt}
  - name: b
    drifted: true
    pods: [{name: web-2, owner: ReplicaSet/web}]
    expect: {verdict: blocked, message: ReplicaSet web would have no ready pod}
  - {name: going, leaving: {reason: Drifted}, pods: [{name: web-3, owner: ReplicaSet/web}]}
  - name: lost
    conditions: [{type: Ready, status: Unknown}]
    pods: [{name: web-5, owner: ReplicaSet/web}]
  - {name: starting, pods: [{name: web-4, owner: ReplicaSet/web, ready: false}]}
---
name: two replicas on one node do not cover for each other
settings: {lastReadyReplica: true}
nodes:
  - name: a
    drifted: true
    pods: [{name: db-0, owner: StatefulSet/db}, {name: db-1, owner: StatefulSet/db}]
    expect: blocked
  - {name: b, pods: [{name: db-0, namespace: other, owner: StatefulSet/db}]}
---
name: Jobs, daemons, bare pods and pods that are not ready are no replicas to spare
settings: {lastReadyReplica: true}
nodes:
  - name: a
    drifted: true
    pods:
      - {name: job, owner: Job/job}
      - {name: agent, owner: DaemonSet/agent}
      - {name: bare}
      - {name: broken, owner: ReplicaSet/broken, ready: false}
    expect: disrupt
