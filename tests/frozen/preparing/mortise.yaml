version: 1
karpenter: {user: "system:serviceaccount:karpenter:karpenter"}
plugins:
  - {name: start-first, use: start-first.wasm, allow: [prepare]}
  - {name: ask-first, use: "builtin:ask-first"}
