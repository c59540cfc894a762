# The config of `mortise plan --example`.
version: 1
plugins:
  # A reason: replace nodes after two weeks, within budgets and PDBs.
  - name: max-age
    use: builtin:max-age
    settings: {age: 14d}
  # A veto: do not consolidate a node in its first two hours.
  - name: churn-guard
    use: builtin:churn-guard
    settings: {minAge: 2h}
  # A score: spot machines go first.
  - name: spot-first
    use: builtin:prefer
    settings:
      rules:
        - matchLabels: {karpenter.sh/capacity-type: spot}
          score: 30
  # On trial: what would a weekly rotation of the batch pool change?
  - name: weekly
    use: builtin:max-age
    mode: shadow
    nodePools: [batch]
    settings: {age: 7d}
budgets:
  - nodes: "1"
    reasons: [MaxAge]
