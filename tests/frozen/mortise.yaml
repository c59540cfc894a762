version: 1
plugins:
  - name: proposer
    use: ./reasons.wasm
    sha256: 3c2d221c3654b4ac3bddb5556df577e9fc5f9c91f3ac7598f570a1428ea4bcab
    nodePools: [general]
    limits: {memory: 64Mi, fuel: 500M, time: 1m}
  - name: denier
    use: ./veto.wasm
    onError: ignore
  - name: scorer
    use: ./score.wasm
    weight: 2
  - name: probe
    use: ./probe.wasm
    mode: shadow
    settings: {node: held}
    allowFields: ["pod:/spec/containers/*/image", "nodeclaim:/spec", "nodepool:/spec"]
  - {name: max-age, use: "builtin:max-age", settings: {age: 30d, jitter: 1d}}
  - {name: churn-guard, use: "builtin:churn-guard", settings: {minAge: 2h, maxUtilization: 70%, reasons: [Underutilized]}}
  - {name: prefer, use: "builtin:prefer", settings: {rules: [{matchLabels: {tier: spot}, score: 30}]}}
  - name: calendar
    use: builtin:calendar
    settings:
      timeZone: Europe/Berlin
      allow: [{schedule: 0 6 * * *, duration: 14h}]
      freezes: [{name: holidays, from: 2027-12-20, to: 2028-01-02}]
      mustFinishInWindow: true
      paused: false
      reasons: [Drifted]
  - {name: zone-rollout, use: "builtin:zone-rollout", settings: {topologyKey: zone, skipStuckAfter: 1h, reasons: [Drifted]}}
  - {name: node-signal, use: "builtin:node-signal", settings: {annotation: example.com/replace, conditions: [{type: KernelDeadlock, status: "True", for: 5m}]}}
  - {name: pod-window, use: "builtin:pod-window"}
  - {name: workload-guard, use: "builtin:workload-guard", settings: {runningJobs: true, maxHold: 6h, lastReadyReplica: false, reasons: [Drifted]}}
  - {name: pace, use: "builtin:pace", settings: {max: 5, per: 1h, cooldown: 0s, reasons: [Drifted]}}
budgets:
  - nodes: "4"
    reasons: [Frozen]
    schedule: 0 6 * * mon-fri
    duration: 8h
    timeZone: America/New_York
    nodePools: all
    scope: cluster
safety:
  minNodeAge: 1h
  maxPerDay: 100%
nodeRepair: true
