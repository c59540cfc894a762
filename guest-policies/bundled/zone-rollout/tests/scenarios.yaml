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
name: a zone whose last node is protected holds no other
nodes:
  - {name: a1, zone: a, drifted: 9h, expect: disrupt}
  - {name: b1, zone: b, drifted: 9h, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - {name: b-new, zone: b, age: 10m}
---
name: a node that has been protected for weeks does not make old nodes pass for replacements
nodes:
  - {name: a1, zone: a, drifted: 2h, expect: disrupt}
  - {name: a-new, zone: a, age: 10m}
  - {name: c1, zone: c, drifted: 3h, expect: blocked}
  - {name: c-pet, zone: c, age: 25d, drifted: 20d, annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - {name: c2, zone: c, age: 5d}
  - {name: c3, zone: c, age: 5d}
---
name: it waits for a drain until skipStuckAfter has passed
settings: {skipStuckAfter: 2h}
nodes:
  - {name: a1, zone: a, leaving: {for: 119m}}
  - {name: b1, zone: b, drifted: 9h, expect: {verdict: blocked, message: a1 is leaving}}
---
name: then it moves on, although that zone has more to go and is further along
settings: {skipStuckAfter: 2h}
nodes:
  - {name: a1, zone: a, leaving: {for: 2h}}
  - {name: a2, zone: a, drifted: 9h, expect: {verdict: blocked, message: no drain is stuck}}
  - {name: a-new, zone: a, age: 10m}
  - {name: b1, zone: b, drifted: 1h, expect: disrupt}
---
name: it comes back to that zone when no other is left
settings: {skipStuckAfter: 2h}
nodes:
  - {name: a1, zone: a, leaving: {for: 2h}}
  - {name: a2, zone: a, drifted: 9h, expect: disrupt}
---
name: a label that no node has gets a warning
settings: {topologyKey: zon}
nodes: [{name: a1, zone: a, drifted: true}]
warning: has the label zon
---
name: any label can stand for the zone, and nodes without it go together
settings: {topologyKey: rack}
nodes:
  - {name: bare1, zone: a, drifted: 3h, expect: disrupt}
  - {name: bare2, zone: b, drifted: 2h, expect: disrupt}
  - {name: racked, zone: a, labels: {rack: r1}, drifted: 1h, expect: blocked}
