name: a node is closed, and waits for its Jobs and its protected pods
nodes:
  - name: busy
    drifted: true
    pods:
      - {name: job, owner: Job/job}
      - {name: runner, annotations: {karpenter.sh/do-not-disrupt: "true"}}
      - {name: done, owner: Job/done, phase: Succeeded}
    expect: {verdict: preparing, steps: [cordon running, wait-for default/job running, wait-for default/runner running]}
  - {name: idle, drifted: true, pods: [{name: web}], expect: {verdict: disrupt, steps: [cordon running]}}
---
name: a protected server is not waited for
nodes:
  - name: a
    drifted: true
    pods: [{name: db-0, owner: StatefulSet/db, annotations: {karpenter.sh/do-not-disrupt: "true"}}, {name: job, owner: Job/job}]
    expect: blocked
