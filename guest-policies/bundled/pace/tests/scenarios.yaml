name: earlier starts, leaving nodes and this plan's picks all count
settings: {max: 3, per: 1h}
history: [{reason: Drifted, ago: 50m}]
nodes:
  - {name: going, leaving: {reason: Underutilized, for: 2m}}
  - {name: a, drifted: true, expect: disrupt}
  - name: b
    drifted: true
    expect:
      verdict: blocked
      until: 2027-03-10T12:10:00Z
      message: 2 disruptions started in the last 1h and 1 node was picked earlier in this plan
---
name: a start exactly one span ago no longer counts, and nor do other reasons
settings: {max: 1, per: 1h}
history: [{reason: Drifted, ago: 1h}, {reason: Empty, ago: 5m}, {reason: Interrupted, ago: 5m}]
nodes:
  - {name: idle, pods: [], expect: disrupt Empty}
  - {name: a, drifted: true, expect: disrupt}
  - {name: b, drifted: true, expect: {verdict: blocked, until: 2027-03-10T13:00:00Z}}
---
name: the count spans the pools that it is enabled for, and no others
settings: {max: 1, per: 1h}
nodePools: [east, west]
history: [{reason: Drifted, ago: 5m, pool: north}]
nodes:
  - {name: a, pool: north, drifted: true, expect: disrupt}
  - {name: b, pool: east, drifted: true, expect: disrupt}
  - name: c
    pool: west
    drifted: true
    expect:
      verdict: blocked
      message: "reached: 1 node was picked earlier in this plan, counting all NodePools it covers"
---
name: a cooldown keeps starts apart
settings: {max: 9, per: 1h, cooldown: 10m}
history: [{reason: Drifted, ago: 4m}]
nodes:
  - name: a
    drifted: true
    expect:
      verdict: blocked
      until: 2027-03-10T12:06:00Z
      message: "its limit of 1 in 10m is reached: 1 disruption started in the last 10m, counting"
---
name: a limit of 0 holds every node
settings: {max: 0, per: 1h}
nodes: [{name: a, drifted: true, expect: {verdict: blocked, message: allows no disruption}}]
---
name: it warns when the history does not reach back far enough
settings: {max: 5, per: 24h}
history: [{reason: Drifted, ago: 50m}]
nodes: [{name: a, drifted: true, expect: disrupt}]
warning: only known since 2027-03-10T11:10:00Z
---
name: a count needs its span
settings: {max: 5}
error: both max and per
