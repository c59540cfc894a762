name: a pod is disrupted only in its window, in its own time zone
nodes:
  - name: closed
    drifted: true
    pods:
      - name: tokyo
        annotations: {mortise/schedule: 0 22 * * *, mortise/duration: 2h, mortise/time-zone: Asia/Tokyo}
    expect: {verdict: blocked, message: default/tokyo, until: 2027-03-10T13:00:00Z}
  - name: open
    drifted: true
    pods: [{name: noon, annotations: {mortise/schedule: 0 12 * * *, mortise/duration: 1h}}]
    expect: disrupt
  - name: finished
    drifted: true
    pods:
      - {name: done, phase: Succeeded, annotations: {mortise/schedule: 0 0 * * *, mortise/duration: 1h}}
      - {name: plain}
    expect: disrupt
---
name: a node waits for a time that suits all its pods
nodes:
  - name: overlapping
    drifted: true
    pods:
      - {name: nightly, annotations: {mortise/schedule: 0 1 * * *, mortise/duration: 2h}}
      - {name: weekly, annotations: {mortise/schedule: 0 2 * * sun, mortise/duration: 8h}}
    expect: {verdict: blocked, until: 2027-03-14T02:00:00Z}
  - name: disjoint
    drifted: true
    pods:
      - {name: early, annotations: {mortise/schedule: 0 1 * * *, mortise/duration: 1h}}
      - {name: late, annotations: {mortise/schedule: 0 12 * * *, mortise/duration: 1h}}
    expect: {verdict: blocked, message: no time was found, until: never}
---
name: a malformed annotation holds its own node and no other
nodes:
  - name: schedule
    drifted: true
    pods: [{name: a, annotations: {mortise/schedule: at night, mortise/duration: 1h}}]
    expect: {verdict: blocked, message: has 2 fields}
  - name: no-duration
    drifted: true
    pods: [{name: b, annotations: {mortise/schedule: "@daily"}}]
    expect: {verdict: blocked, message: needs mortise/duration}
  - name: no-schedule
    drifted: true
    pods: [{name: c, annotations: {mortise/shedule: "@daily", mortise/duration: 1h}}]
    expect: {verdict: blocked, message: needs mortise/schedule}
  - name: zone
    drifted: true
    pods:
      - name: d
        annotations: {mortise/schedule: "* * * * *", mortise/duration: 1h, mortise/time-zone: Tokio}
    expect: {verdict: blocked, message: not an IANA time zone}
  - {name: plain, drifted: true, expect: disrupt}
warning: pod default/a has a faulty window
---
name: a window that opens every minute costs little
limits: {fuel: 1M}
nodes:
  - name: a
    drifted: true
    pods: [{name: a, annotations: {mortise/schedule: "* * * * *", mortise/duration: 1m}}]
    expect: disrupt
