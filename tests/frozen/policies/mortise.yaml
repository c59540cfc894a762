version: 1
teams: {maxHold: 7d}
clusterPolicies: {factUrls: ["http://127.0.0.1:9/open"]}
signatures:
  - {for: "pool-*", key: signer.pub, transparencyLog: false}
  - {for: "oci://example.com/*", identity: "ci@example.com", issuer: "https://example.com"}
---
apiVersion: policy.mortise/v1
kind: ClusterDisruptionPolicy
metadata: {name: waves}
spec:
  use: pool-order.wasm
  allow: [veto]
  settings: {pools: [[dev], [prod]]}
  budgets: [{nodes: "5", reasons: [Drifted]}]
---
apiVersion: policy.mortise/v1
kind: DisruptionPolicy
metadata: {name: hours, namespace: pay}
spec:
  use: builtin:cel
  nodePools: [dev]
  onError: block
  maxHold: 2d
  settings:
    variables: [{name: busy, expression: size(node.pods) > 0}]
    vetoes:
      - name: night
        when: variables.busy
        until: now + duration("48h")
        outside: {schedule: 0 10 * * mon-thu, duration: 6h, timeZone: Asia/Tokyo}
