version: 1
catalog: catalog.yaml
karpenter: {version: "1.14", minValuesPolicy: Strict, featureGates: {NodeOverlay: false, ReservedCapacity: true}}
plugins:
  - {name: threshold, use: churn-guard.wasm, settings: {minSaving: 80%}}
