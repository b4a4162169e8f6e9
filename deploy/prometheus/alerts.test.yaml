# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: only a busy experiment with no rewards at any pod has a dead pipeline
    interval: 1m
    input_series:
      - {series: 'banditd_decisions_total{experiment="dead", instance="a"}', values: 0+100x180}
      - {series: 'banditd_rewards_total{experiment="dead", instance="a"}', values: 0+3x60 180x119}
      - {series: 'banditd_decisions_total{experiment="split", instance="a"}', values: 0+100x180}
      - {series: 'banditd_rewards_total{experiment="split", instance="a"}', values: 0x180}
      - {series: 'banditd_rewards_total{experiment="split", instance="b"}', values: 0+1x180}
      - {series: 'banditd_decisions_total{experiment="quiet", instance="a"}', values: 0+1x180}
    alert_rule_test:
      - {alertname: BanditdRewardsStopped, eval_time: 100m, exp_alerts: []}
      - alertname: BanditdRewardsStopped
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: warning, experiment: dead}
            exp_annotations:
              summary: dead makes decisions but gets no rewards
              description: Check the service that reports, and banditd_reports_total by outcome.

  - name: rewards in staging say nothing of production, but those of its own fleet do
    interval: 1m
    input_series:
      - {series: 'banditd_decisions_total{experiment="dead", namespace="production", instance="a"}', values: 0+100x120}
      - {series: 'banditd_decisions_total{experiment="paid", namespace="production", instance="a"}', values: 0+100x120}
      - {series: 'banditd_rewards_total{experiment="dead", namespace="staging", instance="b"}', values: 0+1x120}
      - {series: 'banditd_rewards_total{experiment="paid", namespace="payments", instance="c"}', values: 0+1x120}
      - {series: 'banditd_fleet_member{fleet="1", namespace="production", instance="a"}', values: 1x120}
      - {series: 'banditd_fleet_member{fleet="2", namespace="staging", instance="b"}', values: 1x120}
      - {series: 'banditd_fleet_member{fleet="1", namespace="payments", instance="c"}', values: 1x120}
    alert_rule_test:
      - alertname: BanditdRewardsStopped
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: warning, experiment: dead, namespace: production}
            exp_annotations:
              summary: dead makes decisions but gets no rewards
              description: Check the service that reports, and banditd_reports_total by outcome.

  - name: a disk that fails for 90 seconds and heals wakes nobody
    interval: 15s
    input_series:
      - {series: 'banditd_disk_failing{instance="a"}', values: 0x3 1x6 0x40}
    alert_rule_test:
      - {alertname: BanditdDiskFailing, eval_time: 4m, exp_alerts: []}
      - {alertname: BanditdDiskFailing, eval_time: 5m, exp_alerts: []}
      - {alertname: BanditdDiskFailing, eval_time: 6m, exp_alerts: []}

  - name: a breach that every pod knows of is one alert
    interval: 1m
    input_series:
      - {series: 'banditd_guardrail_breach{experiment="news", arm="bait", guardrail="complaint<=+25%", instance="a"}', values: 1x2}
      - {series: 'banditd_guardrail_breach{experiment="news", arm="bait", guardrail="complaint<=+25%", instance="b"}', values: 1x2}
    alert_rule_test:
      - alertname: BanditdGuardrailBreached
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, experiment: news, arm: bait, guardrail: complaint<=+25%}
            exp_annotations:
              summary: complaint<=+25% has disabled bait of news
              description: See banditctl inspect. Remove the arm, or enable it again.

  - name: lasting faults of pod a alert, and passing ones of pod b do not
    interval: 1m
    input_series:
      - {series: 'banditd_sync_lag_seconds{instance="a"}', values: 0+60x10}
      - {series: 'banditd_sync_lag_seconds{instance="b"}', values: 0x7 60 120 180}
      - {series: 'banditd_backlog_dropped_total{instance="a"}', values: 0x8 4 4}
      - {series: 'banditd_backlog_dropped_total{instance="b"}', values: 4x10}
      - {series: 'banditd_disk_failing{instance="a"}', values: 0 0 0 1 1 0 1 1 0 1 1}
      - {series: 'banditd_disk_failing{instance="b"}', values: 0x8 1 0}
      - {series: 'banditd_experiments_file_stale{instance="a"}', values: 1x10}
      - {series: 'banditd_experiments_file_stale{instance="b"}', values: 1x7 0 0 0}
    alert_rule_test:
      - alertname: BanditdSyncStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a is not syncing with Valkey
              description: It learns alone and queues reports on its disk. See banditctl status.
      - alertname: BanditdReportsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a has found events to be lost
              description: They came too late for Valkey, or went missing with its data. See its log.
      - alertname: BanditdDiskFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a cannot write to its data folder
              description: Choose goes on, but Report is UNAVAILABLE. See banditctl status.
      - alertname: BanditdExperimentsFileRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a refused its experiments file
              description: The last good one is in force, but a restart would fail. See its log.

  - name: an event log alerts for one dropped event, but not for one missing probability
    interval: 1m
    input_series:
      - {series: 'banditd_event_log_dropped_total{instance="a"}', values: 0x8 1 1}
      - {series: 'banditd_event_log_events_total{instance="b"}', values: 0+100x10}
      - {series: 'banditd_event_log_missing_probabilities_total{instance="b"}', values: 0+5x10}
      - {series: 'banditd_event_log_events_total{instance="c"}', values: 0+100x10}
      - {series: 'banditd_event_log_missing_probabilities_total{instance="c"}', values: 0x8 1 1}
    alert_rule_test:
      - alertname: BanditdEventLogIncomplete
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a left events or probabilities out of its event log
              description: Decisions and rewards still count. Check the log's disk or shipper, and the CPU.
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: b left events or probabilities out of its event log
              description: Decisions and rewards still count. Check the log's disk or shipper, and the CPU.
