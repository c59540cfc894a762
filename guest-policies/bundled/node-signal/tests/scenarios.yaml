name: a condition counts once it has lasted long enough
settings:
  conditions:
    - {type: ReadonlyFilesystem, status: True, for: 10m}
    - {type: ClockSynced, status: "False"}
nodes:
  - {name: long, conditions: [{type: ReadonlyFilesystem, status: "True", for: 10m}], expect: disrupt Degraded}
  - {name: brief, conditions: [{type: ReadonlyFilesystem, status: "True", for: 9m59s}], expect: keep}
  - {name: sound, conditions: [{type: ReadonlyFilesystem, status: "False", for: 1h}], expect: keep}
  - {name: adrift, conditions: [{type: ClockSynced, status: "False"}], expect: disrupt Degraded}
---
name: an annotation is a request, unless it says false
settings: {annotation: example.com/replace}
nodes:
  - name: asked
    annotations: {example.com/replace: bad disk}
    expect: {verdict: disrupt, reason: Degraded, message: bad disk}
  - {name: declined, annotations: {example.com/replace: "false"}, expect: keep}
  - {name: plain, expect: keep}
---
name: a status that no condition can have is refused
settings: {conditions: [{type: Ready, status: Down}]}
error: '"Down" is none of'
