groups:
  - name: banditd
    rules:
      # Summed over pods, since one service may choose and another report. Raise the 2000 or the
      # hour for an experiment that converts less than once in 200 decisions.
      - alert: BanditdRewardsStopped
        expr: |
          sum by (experiment) (increase(banditd_decisions_total[1h])) > 2000
          unless sum by (experiment) (increase(banditd_rewards_total[1h])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.experiment }} makes decisions but gets no rewards"
          description: Check the service that reports, and banditd_reports_total by outcome.

      - alert: BanditdGuardrailBreached
        expr: max by (experiment, arm, guardrail) (banditd_guardrail_breach) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.guardrail }} has disabled {{ $labels.arm }} of {{ $labels.experiment }}"
          description: See banditctl inspect. Remove the arm, or enable it again.

      - alert: BanditdSyncStuck
        expr: banditd_sync_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not syncing with Valkey"
          description: It learns alone and queues reports on its disk. See banditctl status.

      - alert: BanditdReportsDropped
        expr: increase(banditd_backlog_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} dropped reports that it had queued"
          description: They could no longer be counted when Valkey came back. See its log.

      - alert: BanditdDiskFailing
        expr: max_over_time(banditd_disk_failing[2m]) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its data folder"
          description: Choose goes on, but Report is UNAVAILABLE. See banditctl status.

      - alert: BanditdEventLogIncomplete
        expr: |
          increase(banditd_event_log_dropped_total[15m]) > 0
          or increase(banditd_event_log_missing_probabilities_total[15m])
            > 0.01 * increase(banditd_event_log_events_total[15m])
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} left events or probabilities out of its event log"
          description: Decisions and rewards still count. Check the log's disk or shipper, and the CPU.

      - alert: BanditdExperimentsFileRefused
        expr: banditd_experiments_file_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its experiments file"
          description: The last good one is in force, but a restart would fail. See its log.
