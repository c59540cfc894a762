# For `promtool test rules`.
rule_files: [../../deploy/chart/files/alerts.yaml]
tests:
  - name: a controller that plans raises nothing, until it is gone
    interval: 1m
    input_series:
      - {series: mortise_plan_timestamp_seconds, values: 0+60x20 stale}
    alert_rule_test:
      - {eval_time: 20m, alertname: MortiseNotPlanning}
      - eval_time: 26m
        alertname: MortiseNotPlanning
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of mortise is planning. Gated pools have stopped, which can stall Karpenter's other pools too. `mortise release` opens everything.
  - name: writes that an observer only foresees are not behind
    interval: 1m
    input_series:
      - {series: mortise_writes_pending, values: 3+0x60}
      - {series: mortise_enforcing, values: 0+0x29 1+0x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: MortiseWritesBehind}
      - eval_time: 50m
        alertname: MortiseWritesBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: mortise has had writes waiting for a long time. Its log says what they wait for.
  - name: a gate that does not refuse pages, and a breach is told of for a day
    interval: 1m
    input_series:
      - {series: mortise_gate_in_force, values: 1 1 0x9}
      - {series: mortise_last_breach_timestamp_seconds, values: 600+0x1500}
    alert_rule_test:
      - {eval_time: 1m, alertname: MortiseGateNotInForce}
      - eval_time: 4m
        alertname: MortiseGateNotInForce
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The API server does not refuse what mortise's gate is against. `mortise status` says why, and what to apply.
      - eval_time: 11m
        alertname: MortiseBreach
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Within the last day, a node went although a veto, a budget of the config or a pause was against it. `mortise status` names it.
      - {eval_time: 25h, alertname: MortiseBreach}
  - name: a contested pool is named
    interval: 1m
    input_series:
      - {series: 'mortise_contested{pool="general"}', values: 1+0x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: MortiseWritesReverted
        exp_alerts:
          - exp_labels: {severity: warning, pool: general}
            exp_annotations:
              summary: Something keeps undoing mortise's writes in the pool general. The managedFields of its nodes name it.
  - name: a fact that stays away is named
    interval: 1m
    input_series:
      - {series: 'mortise_fact_available{fact="alerts"}', values: 1 0x9}
      - {series: 'mortise_fact_available{fact="prices"}', values: 1 0 1x9}
    alert_rule_test:
      - eval_time: 7m
        alertname: MortiseFactUnavailable
        exp_alerts:
          - exp_labels: {severity: warning, fact: alerts}
            exp_annotations:
              summary: The fact alerts is missing, too old or too big, so the vetoes that read it hold their nodes. The log has the cause.
  - name: two replicas raise one alert for a pool
    interval: 1h
    input_series:
      - {series: 'mortise_rollout_halted{pool="a",pod="1"}', values: 1+0x30}
      - {series: 'mortise_rollout_halted{pool="a",pod="2"}', values: 1+0x30}
      - {series: 'mortise_paused{pool="a",pod="1"}', values: 1+0x30}
      - {series: 'mortise_paused{pool="a",pod="2"}', values: 1+0x30}
      - {series: 'mortise_pause_start_timestamp_seconds{pool="a",pod="1"}', values: 0+0x30}
    alert_rule_test:
      - eval_time: 62m
        alertname: MortiseRolloutHalted
        exp_alerts:
          - exp_labels: {severity: warning, pool: a}
            exp_annotations:
              summary: A canary has halted the rollout in the pool a. `mortise status` names the node or the pod.
      - {eval_time: 23h, alertname: MortisePausedForLong}
      - eval_time: 25h
        alertname: MortisePausedForLong
        exp_alerts:
          - exp_labels: {severity: warning, pool: a}
            exp_annotations:
              summary: The pool a has been paused for over a day. `mortise status` says by whom and why.
  - name: a rollout that neither moves nor is paused has stalled
    interval: 5m
    input_series:
      - {series: 'mortise_rollout_nodes_done{pool="stuck"}', values: 2+0x320}
      - {series: 'mortise_rollout_nodes_done{pool="moving"}', values: 2+1x320}
      - {series: 'mortise_rollout_nodes_done{pool="paused"}', values: 2+0x320}
      - {series: 'mortise_rollout_start_timestamp_seconds{pool="stuck"}', values: 0+0x320}
      - {series: 'mortise_rollout_start_timestamp_seconds{pool="moving"}', values: 0+0x320}
      - {series: 'mortise_rollout_start_timestamp_seconds{pool="paused"}', values: 0+0x320}
      - {series: 'mortise_paused{pool="paused"}', values: 1+0x320}
    alert_rule_test:
      - eval_time: 25h
        alertname: MortiseRolloutStalled
        exp_alerts:
          - exp_labels: {severity: info, pool: stuck}
            exp_annotations:
              summary: The rollout in the pool stuck has replaced no node for a day. `mortise status` says what holds the rest.
