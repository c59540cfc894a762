apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gates.policy.mortise
  labels: {app.kubernetes.io/name: mortise}
spec:
  group: policy.mortise
  scope: Cluster
  names: {kind: Gate, plural: gates, singular: gate}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Installation, type: string, jsonPath: .spec.namespace}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What mortise's admission policies let Karpenter start. Only mortise writes it, and its shape may change.
          type: object
          x-kubernetes-validations:
            - {rule: "self.metadata.name == 'mortise'", message: "a cluster has one Gate, which is named mortise"}
          properties:
            guard:
              description: The pods that Karpenter may not evict until mortise has prepared them.
              type: object
              required: [user, until, pods]
              properties:
                user: {type: string, description: Karpenter's name as a user.}
                until: {type: string, format: date-time, description: "The guard lapses then, unless mortise renews it."}
                pods: {type: array, items: {type: string}, description: Each is namespace/name.}
            # The policies rely on the defaults, and on every time being one.
            spec:
              type: object
              default: {}
              properties:
                namespace: {type: string, description: That of the controller's Lease and history.}
                isReleased: {type: boolean, description: "`mortise release` has run, so any installation may take over."}
                bound:
                  description: The reasons that a veto or a budget of the config binds.
                  type: object
                  default: {}
                  properties:
                    allPools: {type: array, default: [], items: {type: string, enum: [Empty, Drifted, Underutilized, Marked]}}
                    pools:
                      type: object
                      default: {}
                      additionalProperties: {type: array, items: {type: string, enum: [Empty, Drifted, Underutilized, Marked]}}
                onlyPools: {type: array, items: {type: string}, description: "If it is there, no other pool is gated."}
                byTaint: {type: boolean, default: false, description: "Karpenter is older than 1.6, so its taint is what needs a permit."}
                permits:
                  description: By the names of their NodeClaims.
                  type: object
                  default: {}
                  additionalProperties:
                    type: object
                    required: [node, reason, turn, since, until]
                    properties:
                      node: {type: string}
                      reason: {type: string, enum: [Empty, Drifted, Underutilized]}
                      turn: {type: string}
                      since: {type: string, format: date-time}
                      until: {type: string, format: date-time}
                pauses:
                  description: By their ids.
                  type: object
                  default: {}
                  additionalProperties:
                    type: object
                    properties:
                      by: {type: string}
                      why: {type: string}
                      since: {type: string, format: date-time}
                      until: {type: string, format: date-time}
                      allPools: {type: boolean, default: false}
                      pools: {type: array, default: [], items: {type: string}}
                      exceptPools: {type: array, default: [], items: {type: string}}
                resumedBy:
                  description: For each pool, who last ended a pause of it.
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      by: {type: string}
                      why: {type: string}
                      since: {type: string, format: date-time}
                resumed:
                  description: For each pool, when it was last resumed by its name.
                  type: object
                  additionalProperties: {type: string, format: date-time}
