# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: each alert fires on the bad aggregator, and none on the good one
    interval: 1m
    input_series:
      - {series: 'up{job="muster",instance="bad"}', values: 0x70}
      - {series: 'up{job="muster",instance="good"}', values: 1x70}
      - {series: 'muster_log_lag_seconds{instance="bad"}', values: 0+60x70}
      - {series: 'muster_log_lag_seconds{instance="good"}', values: 0.2x70}
      - {series: muster_mass_silence, values: 0x30 1x40}
      - {series: 'muster_troubled_nodes{trouble="unreachable_without_hold"}', values: 0x30 2x40}
      - {series: 'muster_troubled_nodes{trouble="held_taint"}', values: 0x30 1x40}
      - {series: 'muster_troubled_nodes{trouble="critical_finding"}', values: 0x30 1x40}
      - {series: 'muster_troubled_nodes{trouble="warning_finding"}', values: 0x30 1x40}
      - {series: 'muster_troubled_nodes{trouble="drift"}', values: 0x30 1x40}
      - {series: 'muster_troubled_nodes{trouble="unhealthy_gpu"}', values: 0x30 1x40}
      - {series: 'muster_troubled_nodes{trouble="unknown_check"}', values: 0x30 1x40}
      - {series: muster_violations, values: 0x30 3x40}
      - {series: 'muster_alertmanager_failures_total{instance="bad"}', values: 0x30 0+9x40}
      - {series: 'muster_alertmanager_failures_total{instance="good"}', values: 5x70}
      - {series: 'muster_troubled_nodes{trouble="rule_error"}', values: 0x30 2x40}
      - {series: 'muster_troubled_nodes{trouble="name_conflict"}', values: 0x30 1x40}
      - {series: 'muster_call_duration_seconds_bucket{method="Place",le="2"}', values: 0x70}
      - {series: 'muster_call_duration_seconds_bucket{method="Place",le="+Inf"}', values: 0+9x70}
      - {series: 'muster_write_lock_wait_seconds_sum{instance="bad"}', values: 0+55x70}
      - {series: 'muster_write_lock_wait_seconds_sum{instance="good"}', values: 0+1x70}
      - {series: 'muster_certificate_expiry_timestamp_seconds{certificate="own"}', values: 86400x70}
      - {series: 'muster_certificate_expiry_timestamp_seconds{certificate="server"}', values: 2000000x70}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{value: 4}]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples: [{value: 17}]
      - expr: ALERTS{instance="good"} or ALERTS{certificate="server"}
        eval_time: 65m
        exp_samples: []
