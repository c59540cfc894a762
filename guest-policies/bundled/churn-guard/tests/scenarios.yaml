name: young and well used nodes are not consolidated
settings: {minAge: 2h, maxUtilization: 70%}
nodes:
  - name: young
    age: 30m
    underutilized: true
    expect: {verdict: blocked, until: 2027-03-10T13:30:00Z}
  - {name: at-the-limit, underutilized: true, pods: [{name: a, cpu: 2800m}], expect: disrupt}
  - {name: busy, underutilized: true, pods: [{name: b, cpu: 2801m}], expect: blocked}
  - name: full
    underutilized: true
    pods: [{name: c, memory: 12Gi}]
    expect: {verdict: blocked, message: 75% of its memory is requested}
  - {name: young-and-empty, age: 30m, pods: [], expect: disrupt Empty}
  - {name: young-and-drifted, age: 30m, drifted: true, expect: disrupt Drifted}
---
name: a misspelt reason is refused
settings: {minAge: 1h, reasons: [Empty, Drifetd]}
error: did you mean "Drifted"
---
name: a share needs its percent sign
settings: {maxUtilization: 70}
error: such as 70%
---
name: a deletion saves all of a node's price, whatever that is
settings: {minSaving: 100%}
nodes:
  - {name: light, underutilized: true, expect: disrupt Underutilized}
---
name: an amount cannot be shown to be saved with no prices
settings: {minSaving: 0.05}
nodes:
  - {name: light, underutilized: true, expect: {verdict: blocked, message: its price is not known}}
---
name: a saving is a share or an amount
settings: {minSaving: much}
error: such as 20%
