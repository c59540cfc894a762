version: 1
karpenter:
  version: "1.14"
  featureGates: {NodeRepair: true, StaticCapacity: false}
  preferencePolicy: Ignore
  legacyNodeRepair: false
facts:
  - name: deployments
    kubernetes: {apiVersion: apps/v1, kind: Deployment, fields: [/spec/replicas, /spec/paused], namespace: shop, selector: "tier in (front)"}
  - name: alerts
    prometheus: {url: "https://127.0.0.1:9", query: ALERTS, tokenFile: token, caFile: ca.pem}
    every: 30s
    maxAge: 2m
    timeout: 5s
  - name: freeze
    http: {url: "https://127.0.0.1:9/freeze.json", tokenEnv: FREEZE_TOKEN, caEnv: FREEZE_CA}
plugins:
  - name: probe
    use: ./probe.wasm
    mode: shadow
    settings: {node: held, fact: deployments}
    allowFacts: [deployments]
    allowFields: ["pod:/spec/containers/*/image", "nodeclaim:/spec", "nodepool:/spec"]
  - name: rules
    use: builtin:cel
    allowFacts: [alerts]
    maxHold: 7d
    settings:
      reasons:
        - {reason: OldKernel, when: 'node.annotations[?"kernel"].orValue("") == "5.10"', message: kernel 5.10}
      vetoes:
        - {when: size(facts.alerts) > 0, messageExpression: "facts.alerts[0].labels.alertname", reasons: [OldKernel], stop: false}
      scores:
        - value: 'node.age > duration("72h") ? 50 : 0'
  - name: change-freeze
    use: builtin:cel
    allowFacts: [freeze]
    nodePools: [payments]
    settings: {vetoes: [{when: facts.freeze.active}]}
  - name: canary
    use: builtin:canary
    settings: {steps: [{nodes: 1, soak: 30m}, {nodes: 50%, soak: 1h}], unreadyFor: 10m}
budgets:
  - {nodes: "1", reasons: [Requested]}
