name: a wave waits until every earlier one has no drifted node, and other pools do not
settings: {pools: [[dev], [staging], [prod]]}
nodes:
  - {name: d, pool: dev, drifted: true, expect: disrupt Drifted}
  - {name: s, pool: staging, expect: keep}
  - {name: p, pool: prod, drifted: true, expect: {verdict: blocked, message: it waits for NodePool dev, until: never}}
  - {name: o, pool: other, drifted: true, expect: disrupt Drifted}
---
name: a node that is still leaving keeps the next wave waiting
settings: {pools: [[dev], [prod]]}
nodes:
  - {name: d, pool: dev, drifted: true, leaving: {for: 1m}}
  - {name: p, pool: prod, drifted: true, expect: blocked Drifted}
---
name: a wave soaks from its last disruption
settings: {pools: [[dev], [prod]], soak: 1h}
history: [{pool: dev, ago: 50m}, {pool: dev, ago: 20m}, {pool: dev, ago: 5m, reason: Empty}]
nodes:
  - {name: p, pool: prod, drifted: true, expect: {verdict: blocked, message: soaking, until: "2027-03-10T12:40:00Z"}}
---
name: the next wave goes once the soak is over
settings: {pools: [[dev], [prod]], soak: 1h}
history: [{pool: dev, ago: 61m}]
nodes:
  - {name: p, pool: prod, drifted: true, expect: disrupt Drifted}
---
name: a later wave that drifts first gives the earlier ones time to
settings: {pools: [[dev], [prod]]}
nodes:
  - {name: d, pool: dev, expect: keep}
  - {name: p, pool: prod, drifted: 1m, expect: {verdict: blocked, until: "2027-03-10T12:05:00Z"}}
---
name: a misspelt pool is warned of
settings: {pools: [[dve], [prod]]}
warning: there is no NodePool dve
nodes:
  - {name: p, pool: prod, drifted: true}
---
name: a pool is in one wave
settings: {pools: [[dev], [prod, dev]]}
error: dev is in an earlier wave too
---
name: with no history, any young node of an earlier wave soaks
settings: {pools: [[dev], [prod]], soak: 1h}
nodes:
  - {name: new, pool: dev, age: 10m, expect: keep}
  - {name: old, pool: prod, drifted: true, expect: {verdict: blocked, message: soaking}}
