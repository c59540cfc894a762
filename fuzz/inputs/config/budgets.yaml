version: 1
budgets:
  - {nodes: 5%, reasons: [Drifted], schedule: 30 2 * * sun, duration: 1d12h, timeZone: America/New_York, nodePools: [general], scope: cluster}
safety: {minNodeAge: 1h, maxPerDay: 50%}
nodeRepair: true
