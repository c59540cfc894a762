name: a reason, a veto and a score
settings:
  reasons: [{reason: OldKernel, when: 'node.labels.?kernel.orValue("") == "5.10"', messageExpression: '"kernel " + node.labels.kernel'}]
  vetoes: [{when: 'node.pods.exists(p, p.namespace == "payments")', message: runs payments}]
  scores: [{value: 'node.age > duration("72h") ? 50 : 0'}, {value: 'reason == "OldKernel" ? 60.4 : 0.0'}]
nodes:
  - {name: old, age: 4d, labels: {kernel: "5.10"}, expect: {verdict: disrupt, reason: OldKernel, message: kernel 5.10, score: 100}}
  - {name: pay, labels: {kernel: "5.10"}, pods: [{name: p, namespace: payments}], expect: {verdict: blocked, message: runs payments, score: 60}}
  - {name: plain, expect: keep}
---
name: each veto has its own reasons, and only a stop outlasts maxHold
maxHold: 1d
settings:
  vetoes:
    - {when: 'node.name == "idle"', reasons: [Empty]}
    - {when: 'node.name == "stopped"', stop: true}
    - {when: true, message: not yet}
nodes:
  - {name: idle, pods: [], expect: blocked Empty}
  - {name: idler, pods: [], expect: disrupt Empty}
  - {name: stopped, drifted: 2d, expect: {verdict: blocked, until: never, message: node.name}}
  - {name: overdue, drifted: 1d, expect: disrupt}
  - {name: recent, drifted: 23h, expect: {verdict: blocked, until: 2027-03-10T13:00:00Z}}
---
name: a rule over one label sees each value, and the pods that lack it
settings:
  vetoes:
    - {when: 'node.pods.exists(p, "team" in p.labels && p.labels["team"] == "pay")', message: pay}
    - {when: '!node.pods.all(p, has(p.labels.team))', message: no team}
nodes:
  - {name: a, drifted: true, pods: [{name: a1, labels: {team: shop}}, {name: a2, labels: {team: pay}}], expect: {verdict: blocked, message: pay}}
  - {name: b, drifted: true, pods: [{name: b1, labels: {team: shop}}, {name: b2}], expect: {verdict: blocked, message: no team}}
  - {name: c, drifted: true, pods: [{name: c1, labels: {team: shop}}], expect: disrupt}
---
name: rules that count pods, or read more of them, see every pod
settings:
  vetoes:
    - when: >-
        size(node.pods.filter(p, p.labels.a == "1")) == 2 && !node.pods.exists_one(p, p.labels.a == "1") && node.pods.exists(p, p.labels.a == "1" && p.labels.b == "2") && node.pods.exists(p, p.labels.a == "1" && p.name == "y")
nodes:
  - {name: m, drifted: true, pods: [{name: x, labels: {a: "1", b: "1"}}, {name: "y", labels: {a: "1", b: "2"}}], expect: blocked}
---
name: a node's fields
settings:
  vetoes:
    - when: >-
        node.pool == "default" && node.createdAt == now - duration("48h") && node.expiresAt > now && node.annotations == {"a": "b"} && "Ready" in node.conditions && node.conditions.Full.status == "True" && node.conditions.Full.since == now - duration("5m") && node.labels.exists(key, key.endsWith("hostname")) && node.reasons == ["Drifted"] && now - node.reasonsSince.Drifted == duration("1h")
nodes:
  - {name: m, drifted: true, annotations: {a: b}, conditions: [{type: Full, for: 5m}], expect: blocked}
---
name: a pod's fields
allowFields: ["pod:/spec/containers"]
settings:
  vetoes:
    - when: >-
        node.pods.all(p, p.owner.kind == "ReplicaSet" && p.workload == {"kind": "Deployment", "name": "web"} && !p.ready && p.active && p.reschedulable && p.priority == 7 && p.notReadySince == p.startedAt && !has(p.movedAt) && size(p.annotations) == 0 && p.field("pod:/spec/containers/*/name") == ["main"])
nodes:
  - {name: m, drifted: true, pods: [{name: p, owner: ReplicaSet/web-5f7, labels: {pod-template-hash: 5f7}, ready: false, priority: 7}], expect: blocked}
---
name: quantities
settings:
  vetoes:
    - when: >-
        node.allocatable.memory == quantity("16Gi") && node.requested.cpu < quantity("1.6") && node.pods[0].requests.cpu.add(1).asApproximateFloat() == 2.5 && quantity("1Ki").sub(quantity("24")).asInteger() == 1000 && quantity("-1").sign() == -1 && quantity("1G").isLessThan(quantity("1Gi")) && !quantity("1m").isInteger() && !isQuantity("lots")
nodes:
  - {name: m, drifted: true, pods: [{name: p, cpu: 1500m}], expect: blocked}
---
name: versions and patterns
settings:
  vetoes:
    - when: >-
        semver("1.10.0") > semver("1.9.7") && semver("v1.34.1-eks-113cf36", true).minor() == 34 && semver("1.02", true).compareTo(semver("1.2.0+build")) == 0 && semver("1.0.0-rc.1").isLessThan(semver("1.0.0")) && !isSemver("v1.2.3") && node.name.matches("^[m-o]$")
nodes:
  - {name: m, drifted: true, expect: blocked}
---
name: facts are lists and maps like any other
facts:
  doc: {names: [a, b], empty: [], n: 2, nested: {"a/b": {"*": true}}, none: null}
  things: [{metadata: {namespace: shop, name: web}, size: 3, zone: a}, {metadata: {name: global}, size: 1.5, zone: b}]
settings:
  vetoes:
    - when: >-
        "b" in facts.doc.names && !("c" in facts.doc.names) && ["a", "b"] == facts.doc.names && facts.doc.empty == [] && facts.doc.names != facts.doc.empty && size(facts.doc.names + ["c"]) == 3 && facts.doc.n == 2 && facts.doc.nested["a/b"]["*"] && facts.doc.none == null && !has(facts.doc.other) && size(facts.doc) == 5 && facts.doc.names.join("") == "ab"
nodes:
  - {name: m, drifted: true, expect: blocked}
---
name: lookups
facts:
  doc: {names: [a, b], empty: [], n: 2, nested: {"a/b": {"*": true}}, none: null}
  things: [{metadata: {namespace: shop, name: web}, size: 3, zone: a}, {metadata: {name: global}, size: 1.5, zone: b}]
settings:
  vetoes:
    - when: >-
        facts.things.lookup("shop", "web").value().size == 3 && facts.things.lookup("", "global").hasValue() && !facts.things.lookup("shop", "db").hasValue() && facts.things.having("/zone", "b").map(t, t.size) == [1.5]
nodes:
  - {name: m, drifted: true, expect: blocked}
---
name: pending pods
pendingPods: [{name: waiting}, {name: gated, spec: {schedulingGates: [{name: queue}]}}]
settings:
  vetoes:
    - when: >-
        cluster.pendingPods.map(p, p.name) == ["waiting"]
nodes:
  - {name: m, drifted: true, expect: blocked}
---
name: a failed fact fails each call, even where CEL swallows the error
failedFacts: {alerts: connection refused}
settings: {vetoes: [{when: 'facts.?alerts.orValue([]).size() > 0'}]}
error: 'the fact "alerts" is not available: connection refused'
nodes:
  - {name: a, drifted: true, expect: blocked}
  - {name: b, drifted: true, expect: blocked}
---
name: a failed fact fails no call that does not read it
failedFacts: {alerts: connection refused}
settings: {vetoes: [{when: 'node.name == "a" && size(facts.alerts) > 0'}]}
error: connection refused
nodes:
  - {name: a, drifted: true, expect: blocked}
  - {name: b, drifted: true, expect: disrupt}
---
name: a missing label is an error, with advice
error: 'vetoes[0].when: there is no key "kernel"; where one may be missing'
settings:
  vetoes:
    - when: >-
        node.labels.kernel == "5.10"
nodes:
  - {name: m, drifted: true, expect: blocked}
---
name: a message that fails leaves the veto as it is
settings: {vetoes: [{when: true, message: plain, messageExpression: node.labels.absent}]}
warning: messageExpression
nodes: [{name: a, drifted: true, expect: {verdict: blocked, message: plain}}]
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.age >"}]}
error: "cannot be read at its character"
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "nod.name == \"\""}]}
error: "did you mean \"node\""
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.pods.exists(p, p.namspace == \"a\")"}]}
error: "did you mean \"namespace\""
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.pods.filter(p, p.ready)[0].owner.kinf == \"\""}]}
error: "did you mean \"kind\""
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.conditions[\"Ready\"].staus == \"True\""}]}
error: "did you mean \"status\""
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "has(cluster.pendingpods)"}]}
error: "did you mean \"pendingPods\""
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.name.startWith(\"a\")"}]}
error: "no function startWith"
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.age > 3"}]}
error: "a duration cannot be compared with a number"
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.age > duration(\"7d\")"}]}
error: "duration"
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.name"}]}
error: "gives a string, and must give true or false"
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "size(facts) > 0"}]}
error: "name the fact"
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "size(facts.alert) > 0"}]}
error: "did you mean \"alerts\""
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: "node.field(\"node:/spec\") == []"}]}
error: "allowFields"
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'node.age > duration("6months")'}]}
error: is not a duration
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'node.age > duration("1h 30m")'}]}
error: is not a duration
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'node.age > duration("2h30")'}]}
error: is not a duration
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'node.labels[?"a"] != "b"'}]}
error: an optional value
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'facts.alerts.lookup("a", "b") != null'}]}
error: an optional value
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'node.conditions.Ready != "True"'}]}
error: a condition cannot be compared
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'semver("1.2.3") == "1.2.3"'}]}
error: a version cannot be compared
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'node.requested.cpu / node.allocatable.cpu > 0.5'}]}
error: no arithmetic
---
name: refused at load
facts: {alerts: []}
settings: {vetoes: [{when: 'node.pods.any(p, p.ready)'}]}
error: no function any
---
name: a resource that a node lacks is missing, and amounts and versions can be printed
settings:
  vetoes:
    - when: '!("nvidia.com/gpu" in node.allocatable) && node.pods.all(p, !has(p.requests.memroy) && has(p.requests.cpu))'
      messageExpression: 'string(quantity("1500m")) + " " + string(semver("v1.2", true))'
nodes:
  - {name: plain, drifted: 1h, expect: {verdict: blocked, message: 1.5 1.2.0}}
---
name: a duration that is worked out is read whole too
settings:
  vetoes: [{when: 'duration(node.labels.wait) > duration("1h")', message: waits}]
nodes:
  - {name: long, drifted: 1h, labels: {wait: 1h30m}, expect: {verdict: blocked, message: waits}}
  - {name: short, drifted: 1h, labels: {wait: 59m1.5s}, expect: disrupt}
---
name: a variable is read by rules and by later variables, and fails only where it is read
settings:
  variables:
    - {name: team, expression: node.labels.team}
    - {name: pays, expression: 'variables.team == "pay"'}
  vetoes: [{name: payments, when: '"team" in node.labels && variables.pays', message: it is busy}]
nodes:
  - {name: pay, drifted: true, labels: {team: pay}, expect: {verdict: blocked, message: "payments: it is busy"}}
  - {name: shop, drifted: true, labels: {team: shop}, expect: disrupt}
  - {name: plain, drifted: true, expect: disrupt}
---
name: a veto ends at its until
settings:
  vetoes: [{when: true, until: 'node.createdAt + duration("72h")'}]
nodes:
  - {name: young, age: 2d, drifted: true, expect: {verdict: blocked, until: 2027-03-11T12:00:00Z}}
  - {name: old, age: 3d, drifted: true, expect: disrupt}
---
name: a rule counts during one window, or outside another
settings:
  vetoes:
    - {when: 'node.name == "lunch"', during: {schedule: 0 11 * * *, duration: 2h}}
    - {when: 'node.name == "night"', during: {schedule: 0 22 * * *, duration: 2h}}
    - {when: 'node.name == "tokyo"', outside: {schedule: 0 9 * * *, duration: 8h, timeZone: Asia/Tokyo}}
nodes:
  - {name: lunch, drifted: true, expect: {verdict: blocked, until: 2027-03-10T13:00:00Z}}
  - {name: night, drifted: true, expect: disrupt}
  - {name: tokyo, drifted: true, expect: {verdict: blocked, until: 2027-03-11T00:00:00Z}}
---
name: the pool, the other nodes and the picks
settings:
  vetoes:
    - when: >-
        pool.name == "default" && size(pool.nodes) == 3 && size(cluster.nodes) == 3 && cluster.picks.exists(k, k.node.name == "first" && k.reason == "Drifted") && cluster.nodes.filter(n, n.picked).map(n, n.name) == ["first"]
nodes:
  - {name: first, drifted: 2h, expect: disrupt}
  - {name: second, drifted: 1h, expect: blocked}
  - {name: third, expect: keep}
---
name: the drain's time and the command
settings:
  vetoes: [{when: 'node.drainTime >= duration("0s") && node.taints == [] && command.nodes.map(n, n.name) == ["m"] && size(command.movedPods) == 1'}]
nodes:
  - {name: m, drifted: true, pods: [{name: p}], expect: {verdict: blocked, message: node.drainTime}}
---
name: Kubernetes' functions for lists, sets and patterns
settings:
  vetoes:
    - message: all hold
      when: >-
        [1, 2, 3].sum() == 6 && [0.5, 1.0].sum() == 1.5 && [duration("1m"), duration("2m")].sum() == duration("3m") && [2, 3, 1].max() == 3 && ["b", "a"].min() == "a" && [1, 1, 2].isSorted() && ![2, 1].isSorted() && sets.contains([1, 2], [2]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2]) && "a12b3".find("[0-9]+") == "12" && "a".find("[0-9]") == "" && "a12b3".findAll("[0-9]+") == ["12", "3"] && "a12b3".findAll("[0-9]+", 1) == ["12"]
nodes:
  - {name: m, drifted: true, expect: {verdict: blocked, message: all hold}}
