# Every worker reports the same figures for the whole service, so the rules on those take the largest.
groups:
  - name: latentscan
    rules:
      - alert: LatentscanNoHealthyWorker
        expr: absent(latentscan_worker_healthy == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is healthy, so nothing is being scanned. Run `latentscan status`.
      - alert: LatentscanVerdictsNotStored
        expr: latentscan_worker_problem{area="writes"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Postgres refuses this worker's writes. Check for a read-only server, a full disk or a revoked right.
      - alert: LatentscanBacklogOld
        expr: max(latentscan_backlog_age_seconds) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A document or file has waited for over 15 minutes. Add workers.
      - alert: LatentscanWorkerProblem
        expr: latentscan_worker_problem{area!="writes"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A worker has a problem with its {{ $labels.area }}. `latentscan status` gives the cause.
      - alert: LatentscanManyErrors
        expr: |
          sum(increase(latentscan_worker_errors_total[30m])) > 10
          and sum(increase(latentscan_worker_errors_total[30m])) > 0.05 * sum(increase(latentscan_worker_documents_total[30m]))
        labels: {severity: warning}
        annotations:
          summary: Over 5% of documents end as errors. Run `latentscan verdicts --verdict error`.
      - alert: LatentscanRedisCanLoseTheQueue
        expr: max(latentscan_redis_unsafe_settings) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A setting of Redis can lose queued documents. `latentscan status` names it.
      - alert: LatentscanDrifting
        expr: max(latentscan_drifting) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Scores are well above the calibration. This is an attack, or a new sort of document.
      - alert: LatentscanStaleVerdicts
        expr: max(latentscan_stale_documents) > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: Some verdicts come from an earlier bundle or release. Run `latentscan rescan`.
