groups:
  - name: rlsweep
    rules:
      - alert: RlsweepSweepStalled
        expr: max by (sweep_namespace, sweep, reason) (rlsweep_sweep_stalled{service="rlsweep-metrics"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sweep {{ $labels.sweep_namespace }}/{{ $labels.sweep }} is stalled ({{ $labels.reason }})."
          description: "`kubectl describe sweep -n {{ $labels.sweep_namespace }} {{ $labels.sweep }}` says what to do."

      # Failed trials stay failed, so this fires only while there are more than there were about an hour ago.
      - alert: RlsweepTrialsFailing
        expr: |
          max by (sweep_namespace, sweep) (rlsweep_sweep_trials{service="rlsweep-metrics", state="Failed"}) > 0
          unless
          max by (sweep_namespace, sweep) (rlsweep_sweep_trials{service="rlsweep-metrics", state="Failed"})
            <= min by (sweep_namespace, sweep) (min_over_time(rlsweep_sweep_trials{service="rlsweep-metrics", state="Failed"}[15m] offset 45m))
        labels: {severity: warning}
        annotations:
          summary: "Sweep {{ $labels.sweep_namespace }}/{{ $labels.sweep }} has {{ $value }} failed trials."
          description: "`rlsweep trials -n {{ $labels.sweep_namespace }} {{ $labels.sweep }}` gives the reasons."

      - alert: RlsweepStoreUnreachable
        expr: max by (namespace, service) (rlsweep_operator_store_up{service="rlsweep-metrics"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The rlsweep operator in {{ $labels.namespace }} cannot use its store."
          description: No Sweep can save or start anything. Check the endpoint, the keys and the free space.

      - alert: RlsweepOperatorDown
        expr: |
          absent(rlsweep_operator_leading{service="rlsweep-metrics"})
          or max by (namespace, service) (rlsweep_operator_leading{service="rlsweep-metrics"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No rlsweep operator is at work behind {{ $labels.service }}."
          description: Running trials go on, but no new ones start. Check the operator's pod and its log.
