name: the rules that match are added up, to at most 100
settings:
  rules:
    - {matchLabels: {capacity: spot}, score: 70}
    - {matchLabels: {capacity: spot, ring: canary}, score: 70}
    - {matchLabels: {}, score: -5}
budgets: [{nodes: 2}]
nodes:
  - {name: a, drifted: true, expect: {verdict: wait, score: -5}}
  - {name: b, drifted: true, labels: {capacity: spot}, expect: {verdict: disrupt, score: 65}}
  - name: c
    drifted: true
    labels: {capacity: spot, ring: canary}
    expect: {verdict: disrupt, score: 100}
