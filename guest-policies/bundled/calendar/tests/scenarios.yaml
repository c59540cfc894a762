name: outside the hours, all but empty nodes are held
settings: {timeZone: Europe/Berlin, allow: [{schedule: 0 2 * * *, duration: 3h}]}
nodes:
  - {name: drifted, drifted: true, expect: {verdict: blocked, until: 2027-03-11T01:00:00Z}}
  - {name: light, underutilized: true, expect: blocked Underutilized}
  - {name: idle, pods: [], expect: disrupt Empty}
---
name: any of the windows will do
settings: {allow: [{schedule: 0 2 * * *, duration: 3h}, {schedule: 0 12 * * wed, duration: 1m}]}
nodes: [{name: a, drifted: true, expect: disrupt}]
---
name: hours that the clocks skip begin right after the gap
at: 2027-03-28T00:00:00Z
settings: {timeZone: Europe/Berlin, allow: [{schedule: 30 2 * * *, duration: 1h}]}
nodes: [{name: a, drifted: true, expect: {verdict: blocked, until: 2027-03-28T01:00:00Z}}]
---
name: hours that the clocks repeat come once
at: 2027-10-31T01:40:00Z
settings: {timeZone: Europe/Berlin, allow: [{schedule: 30 2 * * *, duration: 30m}]}
nodes: [{name: a, drifted: true, expect: {verdict: blocked, until: 2027-11-01T01:30:00Z}}]
---
name: freezes are whole local days, join up, and end at the next allowed hour
at: 2027-03-14T23:00:00Z
settings:
  timeZone: Europe/Berlin
  allow: [{schedule: 0 22 * * *, duration: 3h}]
  freezes:
    - {name: launch, from: 2027-03-15, to: 2027-03-16}
    - {from: 2027-03-17, to: 2027-03-17}
nodes:
  - name: a
    drifted: true
    expect: {verdict: blocked, message: frozen for launch, until: 2027-03-17T23:00:00Z}
---
name: paused holds empty nodes too, whatever the reasons
settings: {paused: true, reasons: [Underutilized]}
nodes:
  - {name: idle, pods: [], expect: {verdict: blocked, message: paused, until: never}}
  - {name: drifted, drifted: true, expect: blocked}
  - {name: expired, age: 31d, expect: disrupt Expired}
---
name: a freeze cannot end before it begins
settings: {freezes: [{from: 2027-03-16, to: 2027-03-15}]}
error: '"2027-03-15" is before'
---
name: hours that never come are refused
settings: {allow: [{schedule: 0 0 30 2 *, duration: 1h}]}
error: never fires
---
name: a misspelt time zone is refused
settings: {timeZone: Europe/Berln}
error: did you mean "Europe/Berlin"
---
name: a freeze may run to the end of time
settings:
  allow: [{schedule: "* * * * *", duration: 1m}]
  freezes: [{from: 2027-01-01, to: 9999-12-31}]
nodes: [{name: a, drifted: true, expect: {verdict: blocked, until: never}}]
---
name: a drain must end within the hours, which join where they touch
at: 2027-03-10T12:00:00Z
settings:
  mustFinishInWindow: true
  allow:
    - {schedule: 0 11 * * *, duration: 90m}
    - {schedule: 30 12 * * *, duration: 30m}
    - {schedule: 0 0 * * sat, duration: 5h}
nodes:
  - {name: just-fits, drifted: true, pods: [{name: a, spec: {terminationGracePeriodSeconds: 3600}}], expect: disrupt}
  - name: fits-tomorrow
    drifted: true
    pods: [{name: b, spec: {terminationGracePeriodSeconds: 3601}}]
    expect: {verdict: blocked, until: 2027-03-11T11:00:00Z}
  - name: protected-until-its-deadline
    drifted: true
    terminationGracePeriod: 4h
    pods: [{name: c, annotations: {karpenter.sh/do-not-disrupt: "true"}}]
    expect: {verdict: blocked, until: 2027-03-13T00:00:00Z}
  - name: never-fits
    drifted: true
    pods: [{name: d, spec: {terminationGracePeriodSeconds: 20000}}]
    expect: {verdict: blocked, until: never}
---
name: a drain must end before a freeze
at: 2027-03-10T23:00:00Z
settings: {mustFinishInWindow: true, freezes: [{from: 2027-03-11, to: 2027-03-11}]}
nodes:
  - {name: quick, drifted: true, expect: disrupt}
  - name: slow
    drifted: true
    pods: [{name: a, spec: {terminationGracePeriodSeconds: 7200}}]
    expect: {verdict: blocked, until: 2027-03-12T00:00:00Z}
---
name: without the setting, a drain may outlast the hours
at: 2027-03-10T12:00:00Z
settings: {allow: [{schedule: 0 12 * * *, duration: 1m}]}
nodes: [{name: slow, drifted: true, pods: [{name: a, spec: {terminationGracePeriodSeconds: 7200}}], expect: disrupt}]
