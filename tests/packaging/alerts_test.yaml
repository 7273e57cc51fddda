rule_files: [../../charts/rlsweep/files/alerts.yaml]
tests:
  - name: a stall that lasts, and one that clears
    interval: 1m
    input_series:
      - series: rlsweep_sweep_stalled{service="rlsweep-metrics", sweep_namespace="lab", sweep="long", reason="ImageMissing"}
        values: 1x30
      - series: rlsweep_sweep_stalled{service="rlsweep-metrics", sweep_namespace="lab", sweep="brief", reason="Unschedulable"}
        values: 1x5 stale
      - series: rlsweep_sweep_stalled{service="rlsweep-metrics", sweep_namespace="lab", sweep="well"}
        values: 0x30
    alert_rule_test:
      - {alertname: RlsweepSweepStalled, eval_time: 10m}
      - alertname: RlsweepSweepStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, sweep_namespace: lab, sweep: long, reason: ImageMissing}
            exp_annotations:
              summary: Sweep lab/long is stalled (ImageMissing).
              description: "`kubectl describe sweep -n lab long` says what to do."

  - name: trials fail, and later more do; the operator restarts in between
    interval: 1m
    input_series:
      - series: rlsweep_sweep_trials{service="rlsweep-metrics", pod="a", sweep_namespace="lab", sweep="s", state="Failed"}
        values: 0x9 2x80 stale
      - series: rlsweep_sweep_trials{service="rlsweep-metrics", pod="b", sweep_namespace="lab", sweep="s", state="Failed"}
        values: _x92 2x57 3x30
    alert_rule_test:
      - {alertname: RlsweepTrialsFailing, eval_time: 5m}
      - alertname: RlsweepTrialsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: &failing {severity: warning, sweep_namespace: lab, sweep: s}
            exp_annotations: {summary: Sweep lab/s has 2 failed trials., description: &why "`rlsweep trials -n lab s` gives the reasons."}
      - {alertname: RlsweepTrialsFailing, eval_time: 80m}
      - {alertname: RlsweepTrialsFailing, eval_time: 100m}
      - {alertname: RlsweepTrialsFailing, eval_time: 140m}
      - alertname: RlsweepTrialsFailing
        eval_time: 160m
        exp_alerts:
          - exp_labels: *failing
            exp_annotations: {summary: Sweep lab/s has 3 failed trials., description: *why}

  - name: the store blinks, and then goes
    interval: 1m
    input_series:
      - series: rlsweep_operator_store_up{namespace="lab", service="rlsweep-metrics"}
        values: 1x4 0x2 1x11 0x20
    alert_rule_test:
      - {alertname: RlsweepStoreUnreachable, eval_time: 7m}
      - alertname: RlsweepStoreUnreachable
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: lab, service: rlsweep-metrics}
            exp_annotations:
              summary: The rlsweep operator in lab cannot use its store.
              description: No Sweep can save or start anything. Check the endpoint, the keys and the free space.

  - name: the operator restarts, later cannot take its Lease, and then is gone
    interval: 1m
    input_series:
      - series: rlsweep_operator_leading{namespace="lab", service="rlsweep-metrics"}
        values: 1x4 stale _ 1x12 0x19 stale
    alert_rule_test:
      - {alertname: RlsweepOperatorDown, eval_time: 6m}
      - {alertname: RlsweepOperatorDown, eval_time: 15m}
      - alertname: RlsweepOperatorDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: lab, service: rlsweep-metrics}
            exp_annotations: &down
              summary: No rlsweep operator is at work behind rlsweep-metrics.
              description: Running trials go on, but no new ones start. Check the operator's pod and its log.
      - alertname: RlsweepOperatorDown
        eval_time: 50m
        exp_alerts:
          - {exp_labels: {severity: critical, service: rlsweep-metrics}, exp_annotations: *down}
