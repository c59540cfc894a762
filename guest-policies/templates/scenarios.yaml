# yaml-language-server: $schema=../mortise-sdk/scenario.schema.json
# Each document is one scenario, which `mortise plugin test` plans with the real host.
name: the label retires a node, keeps it, or sends it first
settings: {label: lifecycle}
budgets: [{nodes: 2}]
nodes:
  - {name: plain, expect: keep}
  - {name: kept, drifted: true, labels: {lifecycle: keep}, expect: blocked Drifted}
  - {name: eager, drifted: true, labels: {lifecycle: first}, expect: {verdict: disrupt, score: 50}}
  - {name: retired, labels: {lifecycle: retire}, expect: disrupt Retired}
---
name: an empty label is refused
settings: {label: ""}
error: the label cannot be empty
