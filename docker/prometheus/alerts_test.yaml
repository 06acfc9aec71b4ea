# promtool test rules docker/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a service with one worker down, a brief backlog and a few errors pages nobody
    interval: 1m
    input_series:
      - {series: 'latentscan_worker_healthy{instance="a"}', values: 1x60}
      - {series: 'latentscan_worker_healthy{instance="b"}', values: 0x60}
      - {series: 'latentscan_worker_problem{instance="a",area="registry"}', values: 0x30 1x5 0x25}
      - {series: 'latentscan_backlog_age_seconds{instance="a"}', values: 600x30 1000x5 0x25}
      - {series: 'latentscan_backlog_age_seconds{instance="b"}', values: 600x60}
      - {series: 'latentscan_worker_documents_total{instance="a"}', values: 0+1000x60}
      - {series: 'latentscan_worker_errors_total{instance="a"}', values: 0+10x60}
      - {series: 'latentscan_redis_unsafe_settings{instance="a"}', values: 0x60}
      - {series: 'latentscan_drifting{instance="a"}', values: 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m, exp_samples: []}

  - name: workers that vanish are noticed although they report nothing
    interval: 1m
    input_series:
      - {series: 'latentscan_worker_healthy{instance="a"}', values: 1x5 stale}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="LatentscanNoHealthyWorker",severity="critical"}', value: 1}]

  - name: each lasting fault fires its own alert, once
    interval: 1m
    input_series:
      - {series: 'latentscan_worker_healthy{instance="a"}', values: 0x1500}
      - {series: 'latentscan_worker_problem{instance="a",area="writes"}', values: 1x1500}
      - {series: 'latentscan_worker_problem{instance="a",area="bundle"}', values: 1x1500}
      - {series: 'latentscan_backlog_age_seconds{instance="a"}', values: 0+60x1500}
      - {series: 'latentscan_backlog_age_seconds{instance="b"}', values: 0+60x1500}
      - {series: 'latentscan_worker_documents_total{instance="a"}', values: 0+100x1500}
      - {series: 'latentscan_worker_errors_total{instance="a"}', values: 0+10x1500}
      - {series: 'latentscan_redis_unsafe_settings{instance="a"}', values: 1x1500}
      - {series: 'latentscan_drifting{instance="a"}', values: 1x1500}
      - {series: 'latentscan_stale_documents{instance="a"}', values: 7x1500}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="LatentscanNoHealthyWorker"}', value: 1}
          - {labels: '{alertname="LatentscanVerdictsNotStored"}', value: 1}
          - {labels: '{alertname="LatentscanBacklogOld"}', value: 1}
          - {labels: '{alertname="LatentscanWorkerProblem"}', value: 1}
          - {labels: '{alertname="LatentscanManyErrors"}', value: 1}
          - {labels: '{alertname="LatentscanRedisCanLoseTheQueue"}', value: 1}
          - {labels: '{alertname="LatentscanDrifting"}', value: 1}
          - {labels: '{alertname="LatentscanStaleVerdicts"}', value: 1}
    alert_rule_test:
      - alertname: LatentscanWorkerProblem
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, area: bundle, severity: warning}
            exp_annotations:
              summary: A worker has a problem with its bundle. `latentscan status` gives the cause.
