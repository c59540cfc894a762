name: a scan
nodes:
  - {name: a, drifted: true, pods: [{name: web, labels: {app: web}}], expect: disrupt}
