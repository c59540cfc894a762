name: a node is replaced from the moment that it reaches the age
settings: {age: 7d}
nodes:
  - {name: young, age: 167h59m, expect: keep}
  - {name: due, age: 7d, expect: {verdict: disrupt, reason: MaxAge, message: 7d old}}
---
name: unlike expiry, it waits for a protected pod
settings: {age: 7d}
nodes:
  - name: protected
    age: 8d
    pods: [{name: export, annotations: {karpenter.sh/do-not-disrupt: "true"}}]
    expect: blocked MaxAge
---
name: the jitter cannot be more than the age
settings: {age: 1h, jitter: 2h}
error: '"2h" is more than the age'
