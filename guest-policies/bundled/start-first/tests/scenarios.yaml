name: a labelled pod is moved in the drain
nodes:
  - name: a
    drifted: true
    pods: [{name: web, owner: Deployment/web, labels: {mortise/start-first: "true"}}, {name: other, owner: Deployment/other}]
    expect: {verdict: disrupt, steps: [start-successor default/web in-drain]}
---
name: a pod that must not run twice is refused
nodes:
  - name: a
    drifted: true
    pods: [{name: db-0, owner: StatefulSet/db, labels: {mortise/start-first: "true"}}]
    expect: {verdict: disrupt, steps: [start-successor default/db-0 refused]}
