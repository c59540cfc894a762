version: 1
plugins:
  - {name: one-zone, use: "builtin:zone-rollout"}
  - {name: pace, use: "builtin:pace", settings: {cooldown: 4h}}
  - {name: rotation, use: "builtin:max-age", settings: {age: 3d}}
