groups:
  - name: banditd
    rules:
      # Summed over a namespace's pods, since one service may choose and another report. The last part
      # also accepts rewards in any other namespace of the same fleet. Raise the 2000 or the hour for
      # an experiment that converts less than once in 200 decisions.
      - alert: BanditdRewardsStopped
        expr: |
          sum by (cluster, namespace, experiment) (increase(banditd_decisions_total[1h])) > 2000
          unless sum by (cluster, namespace, experiment) (increase(banditd_rewards_total[1h])) > 0
          unless on (cluster, namespace, experiment) (
            banditd_decisions_total * on (cluster, namespace, job, instance) group_left (fleet) banditd_fleet_member
            and on (fleet, experiment)
            (increase(banditd_rewards_total[1h]) > 0)
              * on (cluster, namespace, job, instance) group_left (fleet) banditd_fleet_member
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.experiment }} makes decisions but gets no rewards"
          description: Check the service that reports, and banditd_reports_total by outcome.

      - alert: BanditdGuardrailBreached
        expr: max by (cluster, namespace, experiment, arm, guardrail) (banditd_guardrail_breach) == 1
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
          summary: "{{ $labels.instance }} has found events to be lost"
          description: They came too late for Valkey, or went missing with its data. See its log.

      # The two minutes bridge a disk that fails on and off. So it takes over three minutes of failing.
      - alert: BanditdDiskFailing
        expr: max_over_time(banditd_disk_failing[2m]) == 1
        for: 5m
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
