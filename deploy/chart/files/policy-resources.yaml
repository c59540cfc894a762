# A test generates this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: mortise
  name: clusterdisruptionpolicies.policy.mortise
spec:
  group: policy.mortise
  names:
    kind: ClusterDisruptionPolicy
    plural: clusterdisruptionpolicies
    shortNames:
    - cdp
    singular: clusterdisruptionpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.use
      name: Use
      type: string
    - jsonPath: .status.conditions[?(@.type=="Loaded")].status
      name: Loaded
      type: string
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.shortDigest
      name: Digest
      type: string
    - jsonPath: .status.holds
      name: Holds
      type: integer
    - jsonPath: .status.proposes
      name: Proposes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A plugin of mortise, with its budgets and its facts.
        properties:
          spec:
            description: A plugin to load, with its settings and what it is allowed.
            nullable: true
            properties:
              allow:
                description: What it may do, of `reasons`, `veto`, `stop` (a veto that outlasts `maxHold`), `score` and `prepare`. The default is the first four, and for a bundled plugin what it needs.
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
                x-kubernetes-preserve-unknown-fields: true
              allowFacts:
                description: The names of the facts that it may read.
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
                x-kubernetes-preserve-unknown-fields: true
              allowFields:
                description: The extra fields that it may read.
                items:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
                x-kubernetes-preserve-unknown-fields: true
              budgets:
                description: Budgets that come with it, as at the config's top level. In shadow mode only those for plugins' reasons count.
                items:
                  nullable: true
                  properties:
                    duration:
                      description: How long it stays active after each start.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    nodePools:
                      description: "The pools that it limits: `all`, or a list of names."
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    nodes:
                      description: How many nodes may go at once, as a number or a percentage.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    reasons:
                      description: "The reasons that it limits: `Empty`, `Drifted`, `Underutilized`, or those of this config's plugins. By default it limits all."
                      items:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                      type: array
                      x-kubernetes-preserve-unknown-fields: true
                    schedule:
                      description: When it becomes active, in cron's five fields. By default it is always active.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    scope:
                      description: With `nodePool`, each pool has its own count. With `cluster`, the pools share one count and one total.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    timeZone:
                      description: The IANA time zone of the schedule. A start that the clocks skip happens right after the gap, and a repeated one happens once.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
                x-kubernetes-preserve-unknown-fields: true
              facts:
                description: Facts that come with it, as at the config's top level. It may read them.
                items:
                  nullable: true
                  properties:
                    every:
                      description: How often the controller fetches it. The default is 30s, or a quarter of a shorter `maxAge`. Kubernetes objects are watched instead.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    http:
                      description: A JSON document that is fetched over HTTP.
                      nullable: true
                      properties:
                        caEnv:
                          description: An environment variable with the only CAs to trust, in PEM.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        caFile:
                          description: A file with the only CAs to trust, in PEM. By default the system's are trusted.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        headerFiles:
                          description: Further headers. Each key is a header's name, and each value is the file that has its value.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        passwordEnv:
                          description: An environment variable with that user's password.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        passwordFile:
                          description: A file with that user's password, relative to the config.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        query:
                          description: "For Prometheus only: a query that gives an instant vector or a number."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        tokenEnv:
                          description: An environment variable with a bearer token.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        tokenFile:
                          description: A file with a bearer token, relative to the config.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        url:
                          description: The address to ask, with no user or password. For Prometheus, leave out `/api/v1/query`.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        username:
                          description: The user for basic auth, which is used in place of a token.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    kubernetes:
                      description: Kubernetes objects, which a plugin sees as a list.
                      nullable: true
                      properties:
                        apiVersion:
                          description: The group and the version, such as `v1` or `apps/v1`.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        fields:
                          description: The further fields to keep, as JSON pointers in which `*` is every key or index.
                          items:
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                          type: array
                          x-kubernetes-preserve-unknown-fields: true
                        kind:
                          description: The kind, such as `Deployment`. Secrets are refused.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        namespace:
                          description: The only namespace to read. By default all are read.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        selector:
                          description: A selector on labels, as `kubectl --selector` takes it or as a manifest has it.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxAge:
                      description: How long its last value is used while its source fails. The default is 2m, or four times a longer `every`.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The unique name by which plugins read it.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    prometheus:
                      description: A Prometheus query, which a plugin sees as a list of labels and values.
                      nullable: true
                      properties:
                        caEnv:
                          description: An environment variable with the only CAs to trust, in PEM.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        caFile:
                          description: A file with the only CAs to trust, in PEM. By default the system's are trusted.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        headerFiles:
                          description: Further headers. Each key is a header's name, and each value is the file that has its value.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        passwordEnv:
                          description: An environment variable with that user's password.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        passwordFile:
                          description: A file with that user's password, relative to the config.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        query:
                          description: "For Prometheus only: a query that gives an instant vector or a number."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        tokenEnv:
                          description: An environment variable with a bearer token.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        tokenFile:
                          description: A file with a bearer token, relative to the config.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        url:
                          description: The address to ask, with no user or password. For Prometheus, leave out `/api/v1/query`.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        username:
                          description: The user for basic auth, which is used in place of a token.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    timeout:
                      description: How long one request may take. The default is 5s.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
                x-kubernetes-preserve-unknown-fields: true
              limits:
                description: The memory, fuel and time that it may use.
                nullable: true
                properties:
                  fuel:
                    description: The plugin crashes if it needs more fuel than this. A unit is about one instruction. The default is 500M, plus 4M for each node and 250k for each pod.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: The plugin crashes if it needs more memory than this.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  time:
                    description: There is no plan if the plugin takes longer than this, so a busy machine never changes a verdict.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              maxHold:
                description: Its vetoes lapse once the reason has applied for this long. By default they never lapse.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              mode:
                description: With `shadow`, it changes no verdict, and the plan shows what it would have changed.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              nodePools:
                description: "The pools whose nodes it is asked about: `all`, or a list of names."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              onError:
                description: With `block`, a veto that fails holds the node. With `ignore`, it holds nothing.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              settings:
                description: The plugin's own settings.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              sha256:
                description: A `.wasm` with any other digest is refused. `mortise plugin inspect` shows the digest.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              use:
                description: "Where the plugin comes from: `builtin:NAME`, a `.wasm` file relative to the config, or `oci://HOST/REPOSITORY`."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              weight:
                description: A whole number that multiplies its scores. A negative one reverses their order.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
            required:
            - use
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What an enforcing controller has made of it.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: mortise
  name: disruptionpolicies.policy.mortise
spec:
  group: policy.mortise
  names:
    kind: DisruptionPolicy
    plural: disruptionpolicies
    shortNames:
    - dp
    singular: disruptionpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.use
      name: Use
      type: string
    - jsonPath: .status.conditions[?(@.type=="Loaded")].status
      name: Loaded
      type: string
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.shortDigest
      name: Digest
      type: string
    - jsonPath: .status.holds
      name: Holds
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A team's veto on the disruption of the nodes that run its pods.
        properties:
          spec:
            description: A plugin to load, with its settings and what it is allowed.
            nullable: true
            properties:
              maxHold:
                description: Its vetoes lapse once the reason has applied for this long. By default they never lapse.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              nodePools:
                description: "The pools whose nodes it is asked about: `all`, or a list of names."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              onError:
                description: With `block`, a veto that fails holds the node. With `ignore`, it holds nothing.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              settings:
                description: The plugin's own settings.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              use:
                description: "Where the plugin comes from: `builtin:NAME`, a `.wasm` file relative to the config, or `oci://HOST/REPOSITORY`."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
            required:
            - use
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What an enforcing controller has made of it.
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
