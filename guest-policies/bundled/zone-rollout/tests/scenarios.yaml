name: the first pick of each pool decides its zone
nodes:
  - {name: a1, zone: a, drifted: 2h, expect: {verdict: blocked, message: "stays in b, where b1 is picked"}}
  - {name: b1, zone: b, drifted: 3h, expect: disrupt}
  - {name: b2, zone: b, drifted: 1h, expect: disrupt}
  - {name: other, pool: other, zone: a, drifted: 1h, expect: disrupt}
  - {name: idle, zone: c, pods: [], expect: disrupt Empty}
---
name: a blocked node and a node that leaves for another reason decide nothing
nodes:
  - {name: a1, zone: a, drifted: 3h, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - {name: b1, zone: b, drifted: 1h, expect: disrupt}
  - {name: c1, zone: c, leaving: {reason: Empty}}
---
name: a leaving node keeps the rollout in its zone, even if it is the last one there
nodes:
  - {name: a1, zone: a, drifted: 9h, expect: {verdict: blocked, message: b1 is leaving}}
  - {name: b1, zone: b, leaving: {reason: Drifted, for: 5h}}
---
name: between two waves it stays in the zone that is furthest along
nodes:
  - {name: a1, zone: a, drifted: 3h, expect: blocked}
  - {name: a2, zone: a, drifted: 3h}
  - {name: a-scaled-up, zone: a, age: 1m}
  - {name: b1, zone: b, drifted: 2h, expect: disrupt}
  - {name: b-new, zone: b, age: 30m}
---
name: a finished zone is left behind
nodes:
  - {name: a1, zone: a, drifted: 3h, expect: disrupt}
  - {name: b-new, zone: b, age: 30m}
---
name: it waits for a zone whose last node is stuck, and names it
settings: {skipStuckAfter: 2h}
nodes:
  - {name: a1, zone: a, drifted: 9h, expect: {verdict: blocked, message: b1 is stuck}}
  - {name: b1, zone: b, drifted: 9h, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - {name: b-new, zone: b, age: 119m}
---
name: after skipStuckAfter it moves on from a blocked node and from a drain that hangs
settings: {skipStuckAfter: 2h}
nodes:
  - {name: a1, zone: a, drifted: 9h, expect: disrupt}
  - {name: b1, zone: b, drifted: 9h, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - {name: b-new, zone: b, age: 2h}
  - {name: c1, zone: c, leaving: {reason: Drifted, for: 2h}}
---
name: any label can stand for the zone, and nodes without it go together
settings: {topologyKey: rack}
nodes:
  - {name: bare1, zone: a, drifted: 3h, expect: disrupt}
  - {name: bare2, zone: b, drifted: 2h, expect: disrupt}
  - {name: racked, zone: a, labels: {rack: r1}, drifted: 1h, expect: blocked}
