version: 1
plugins:
  - name: a
    use: oci://example.com/a/b:v1
    allowFields: ["pod:/spec/*/a~1b"]
    limits: {memory: 64Mi, fuel: 500M, time: 10s}
    weight: -2
    settings: {a: [1]}
