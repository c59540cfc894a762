name: a node waits for the owners of its labelled pods
nodes:
  - name: a
    drifted: true
    pods: [{name: db-0, owner: StatefulSet/db, labels: {mortise/ask-first: "true"}}, {name: web}]
    expect: {verdict: preparing, steps: [ask default/db-0 running]}
  - {name: b, drifted: true, pods: [{name: cache}], expect: {verdict: disrupt, steps: []}}
---
name: for another reason the owner is asked only in the drain
settings: {reasons: [Underutilized]}
nodes:
  - name: a
    drifted: true
    pods: [{name: db-0, owner: StatefulSet/db, labels: {mortise/ask-first: "true"}}]
    expect: {verdict: disrupt, steps: [ask default/db-0 in-drain]}
