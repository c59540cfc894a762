groups:
  - name: mortise
    rules:
      - alert: MortiseNotPlanning
        expr: absent(time() - mortise_plan_timestamp_seconds < 180)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of mortise is planning. Gated pools have stopped, which can stall Karpenter's other pools too. `mortise release` opens everything.
      - alert: MortiseGateNotInForce
        expr: min(mortise_gate_in_force) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The API server does not refuse what mortise's gate is against. `mortise status` says why, and what to apply.
      - alert: MortiseBreach
        expr: max(mortise_last_breach_timestamp_seconds) > time() - 86400
        labels: {severity: warning}
        annotations:
          summary: Within the last day, a node went although a veto, a budget of the config or a pause was against it. `mortise status` names it.
      - alert: MortiseKarpenterBackingOff
        expr: max(mortise_karpenter_backing_off) == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The gate keeps refusing Karpenter, so it disrupts nothing in any pool. `mortise status` names the node.
      - alert: MortiseConfigInvalid
        expr: min(mortise_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: mortise cannot load its config or a plugin. `mortise status` says why, and what is in force meanwhile.
      - alert: MortisePluginFailing
        expr: max by (plugin) (mortise_plugin_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} fails. Its vetoes hold their nodes, and its reasons start nothing.
      - alert: MortiseFactUnavailable
        expr: min by (fact) (mortise_fact_available) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The fact {{ $labels.fact }} is missing, too old or too big, so the vetoes that read it hold their nodes. The log has the cause.
      - alert: MortiseWritesFailing
        expr: sum(rate(mortise_writes_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: mortise cannot make its writes. The gate still holds, but a node that cannot be held can stall Karpenter.
      - alert: MortiseWritesReverted
        expr: max by (pool) (mortise_contested) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Something keeps undoing mortise's writes in the pool {{ $labels.pool }}. The managedFields of its nodes name it.
      - alert: MortiseWritesBehind
        expr: min_over_time(mortise_writes_pending[15m]) > 0 and mortise_enforcing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: mortise has had writes waiting for a long time. Its log says what they wait for.
      - alert: MortiseHeldNodeWillExpire
        expr: max(mortise_nodes_expiring_while_held) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Karpenter will expire {{ $value }} nodes by force before they may be replaced gracefully.
      - alert: MortisePolicyNotLoaded
        expr: max(mortise_policies_not_loaded) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A ClusterDisruptionPolicy cannot be loaded. `kubectl describe clusterdisruptionpolicies` says why.
      - alert: MortiseDrainStuck
        expr: max by (pool) (mortise_leaving_oldest_age_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: A node of the pool {{ $labels.pool }} has been leaving for over an hour. `mortise status` says what it waits for.
      - alert: MortiseHoldIsOld
        expr: max by (pool) (mortise_hold_oldest_age_seconds) > 14 * 86400
        labels: {severity: info}
        annotations:
          summary: A node of the pool {{ $labels.pool }} has been held for over two weeks.
      - alert: MortiseRolloutHalted
        expr: max by (pool) (mortise_rollout_halted) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A canary has halted the rollout in the pool {{ $labels.pool }}. `mortise status` names the node or the pod.
      - alert: MortiseNotPrepared
        expr: sum by (pool) (increase(mortise_pool_events_total{kind="NotPrepared"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A step that prepares a node in the pool {{ $labels.pool }} has failed or timed out. `mortise history --reason NotPrepared` names it.
      - alert: MortiseRolloutStalled
        expr: >-
          max by (pool) (mortise_rollout_nodes_done) == max by (pool) (mortise_rollout_nodes_done offset 24h)
          and max by (pool) (mortise_rollout_start_timestamp_seconds) < time() - 86400
          unless max by (pool) (mortise_paused) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The rollout in the pool {{ $labels.pool }} has replaced no node for a day. `mortise status` says what holds the rest.
      - alert: MortisePausedForLong
        expr: max by (pool) (mortise_paused) == 1 and max by (pool) (mortise_pause_start_timestamp_seconds) < time() - 86400
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} has been paused for over a day. `mortise status` says by whom and why.
