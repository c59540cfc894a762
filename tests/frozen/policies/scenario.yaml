name: a team holds its node, an exception lifts that, and the later wave waits
nodes:
  - {name: held, pool: dev, drifted: true, pods: [{name: a, namespace: pay}], expect: {verdict: blocked, message: night}}
  - name: excepted
    pool: dev
    drifted: true
    annotations: {mortise/except: "pay/hours until 2027-03-11T00:00:00Z"}
    pods: [{name: b, namespace: pay}]
    expect: disrupt
  - {name: later, pool: prod, drifted: true, expect: {verdict: blocked, message: NodePool dev}}
