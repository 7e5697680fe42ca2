# promtool test rules alerts.test.yml
# Each case has a sick job and a look-alike that must stay quiet.
rule_files: [alerts.yml]

tests:
  - name: throughput falls by 30%; by 10% after a restart
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_numSourceRecords{job_name="sick"}
        values: 0+1000x70 70700+700x30
      - series: flink_jobmanager_job_numSourceRecords{job_name="well"}
        values: 0+1000x70 900+900x30
    promql_expr_test:
      - { eval_time: 70m, expr: ALERTS, exp_samples: [] }
      - eval_time: 86m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringThroughputDown", alertstate="firing", job_name="sick", severity="warning"}
            value: 1

  - name: one subtask is blocked for good; a task is blocked for five minutes
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_accumulateBackPressuredTimeMs{job_name="sick", task_name="parse", subtask_index="0"}
        values: 0+54000x20
      - series: flink_taskmanager_job_task_accumulateBackPressuredTimeMs{job_name="sick", task_name="parse", subtask_index="1"}
        values: 0+0x20
      - series: flink_taskmanager_job_task_accumulateBackPressuredTimeMs{job_name="well", task_name="parse", subtask_index="0"}
        values: 0+0x12 60000+60000x4 300000+0x5
    alert_rule_test:
      - eval_time: 20m
        alertname: ChainringBackpressure
        exp_alerts:
          - exp_labels: { job_name: sick, task_name: parse, severity: warning }
            exp_annotations:
              summary: parse of sick is blocked over half of the time
              description: The cause is downstream of this task. `chainring doctor` names the operator.
              runbook: docs/production.md#chainringbackpressure

  - name: every checkpoint fails; one does
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_numberOfFailedCheckpoints{job_name="sick"}
        values: 0+0x5 1+1x25
      - series: flink_jobmanager_job_numberOfCompletedCheckpoints{job_name="sick"}
        values: 0+1x5 5+0x25
      - series: flink_jobmanager_job_numberOfFailedCheckpoints{job_name="well"}
        values: 0+0x20 1+0x10
      - series: flink_jobmanager_job_numberOfCompletedCheckpoints{job_name="well"}
        values: 0+1x30
    promql_expr_test:
      - eval_time: 30m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringCheckpointsFailing", alertstate="firing", job_name="sick", severity="critical"}
            value: 1

  - name: the watermark stands still with input; without input
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_operator_watermarkStillTimeMs{job_name="sick", operator_name="rollup"}
        values: 0+60000x20
      - series: flink_taskmanager_job_task_operator_numRecordsIn{job_name="sick", operator_name="rollup"}
        values: 0+100x20
      - series: flink_taskmanager_job_task_operator_watermarkStillTimeMs{job_name="well", operator_name="rollup"}
        values: 0+60000x20
      - series: flink_taskmanager_job_task_operator_numRecordsIn{job_name="well", operator_name="rollup"}
        values: 100+0x20
    promql_expr_test:
      - eval_time: 20m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringWatermarkStalled", alertstate="firing", job_name="sick", operator_name="rollup", severity="warning"}
            value: 1

  - name: late records are dropped now; were dropped long ago, before a rescale
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_operator_numLateRecordsDropped{job_name="sick", operator_name="rollup"}
        values: 0+0x25 1+0x5
      - series: flink_taskmanager_job_task_operator_numLateRecordsDropped{job_name="well", operator_name="rollup", subtask_index="0"}
        values: 7+0x25 2+0x5
      - series: flink_taskmanager_job_task_operator_numLateRecordsDropped{job_name="well", operator_name="rollup", subtask_index="1"}
        values: 2+0x25 7+0x5
    promql_expr_test:
      - eval_time: 30m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringLateRecordsDropped", alertstate="firing", job_name="sick", operator_name="rollup", severity="warning"}
            value: 1

  - name: state is pinned for good; for two minutes
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_operator_statePinned{job_name="sick", operator_name="rollup"}
        values: 1+0x10
      - series: flink_taskmanager_job_task_operator_statePinned{job_name="well", operator_name="rollup"}
        values: 0+0x3 1 1 0+0x5
    promql_expr_test:
      - eval_time: 10m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringStatePinned", alertstate="firing", job_name="sick", operator_name="rollup", severity="warning"}
            value: 1

  - name: state grows for days; fills and empties each day
    interval: 1h
    input_series:
      - series: flink_taskmanager_job_task_operator_stateMemoryBytes{job_name="sick", operator_name="rollup"}
        values: 2e8+0x96
      - series: flink_taskmanager_job_task_operator_stateDiskBytes{job_name="sick", operator_name="rollup"}
        values: 0+1e8x96
      - series: flink_taskmanager_job_task_operator_stateMemoryBytes{job_name="well", operator_name="rollup"}
        values: 2e8+0x96
      - series: flink_taskmanager_job_task_operator_stateDiskBytes{job_name="well", operator_name="rollup"}
        values: 0+1e8x23 0+1e8x23 0+1e8x23 0+1e8x23
    promql_expr_test:
      - { eval_time: 70h, expr: ALERTS, exp_samples: [] }
      - eval_time: 95h
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringStateGrowing", alertstate="firing", job_name="sick", operator_name="rollup", severity="warning"}
            value: 1

  - name: a job restarts every minute; once
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_numRestarts{job_name="sick"}
        values: 0+1x15
      - series: flink_jobmanager_job_numRestarts{job_name="well"}
        values: 0+0x7 1+0x7
    promql_expr_test:
      - eval_time: 15m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringRestarting", alertstate="firing", job_name="sick", severity="critical"}
            value: 1

  - name: a job is gone, or only its standby is left; a standby takes over
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_standby{job_name="sick", instance="a"}
        values: 0+0x10 stale
      - series: flink_jobmanager_job_uptime{job_name="sick", instance="a"}
        values: 1+60000x10 stale
      - series: flink_jobmanager_job_standby{job_name="waiting", instance="b"}
        values: 0+0x10 stale
      - series: flink_jobmanager_job_uptime{job_name="waiting", instance="b"}
        values: 1+60000x10 stale
      - series: flink_jobmanager_job_standby{job_name="waiting", instance="c"}
        values: 1+0x60
      - series: flink_jobmanager_job_uptime{job_name="waiting", instance="c"}
        values: 0+0x60
      - series: flink_jobmanager_job_standby{job_name="well", instance="d"}
        values: 0+0x10 stale
      - series: flink_jobmanager_job_uptime{job_name="well", instance="d"}
        values: 1+60000x10 stale
      - series: flink_jobmanager_job_standby{job_name="well", instance="e"}
        values: 1+0x11 0+0x48
      - series: flink_jobmanager_job_uptime{job_name="well", instance="e"}
        values: 0+0x12 1+60000x47
    promql_expr_test:
      - { eval_time: 10m, expr: ALERTS, exp_samples: [] }
      - eval_time: 60m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringJobDown", alertstate="firing", job_name="sick", severity="critical"}
            value: 1
          - labels: ALERTS{alertname="ChainringJobDown", alertstate="firing", job_name="waiting", severity="critical"}
            value: 1

  - name: a subtask hangs for good beside a standby; for a minute
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_stalled{job_name="sick", instance="a"}
        values: 1+0x10
      - series: flink_jobmanager_job_stalled{job_name="sick", instance="b"}
        values: 0+0x10
      - series: flink_jobmanager_job_stalled{job_name="well", instance="c"}
        values: 0+0x8 1 0
    promql_expr_test:
      - eval_time: 10m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringStalled", alertstate="firing", job_name="sick", severity="critical"}
            value: 1

  - name: no checkpoint completes; only the standby takes none
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_lastCheckpointAge{job_name="sick", instance="a"}
        values: 0+60000x20
      - series: flink_jobmanager_job_standby{job_name="sick", instance="a"}
        values: 0+0x20
      - series: flink_jobmanager_job_uptime{job_name="sick", instance="a"}
        values: 1+60000x20
      - series: flink_jobmanager_job_lastCheckpointAge{job_name="well", instance="b"}
        values: 5000+0x20
      - series: flink_jobmanager_job_standby{job_name="well", instance="b"}
        values: 0+0x20
      - series: flink_jobmanager_job_uptime{job_name="well", instance="b"}
        values: 1+60000x20
      - series: flink_jobmanager_job_lastCheckpointAge{job_name="well", instance="c"}
        values: 0+60000x20
      - series: flink_jobmanager_job_standby{job_name="well", instance="c"}
        values: 1+0x20
      - series: flink_jobmanager_job_uptime{job_name="well", instance="c"}
        values: 0+0x20
    promql_expr_test:
      - { eval_time: 15m, expr: ALERTS, exp_samples: [] }
      - eval_time: 20m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringCheckpointTooOld", alertstate="firing", job_name="sick", severity="critical"}
            value: 1

  - name: output is never committed; every five minutes
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_operator_commitDelay{job_name="sick", operator_name="files"}
        values: 0+60000x23
      - series: flink_taskmanager_job_task_operator_commitDelay{job_name="well", operator_name="files"}
        values: 0+60000x5 0+60000x5 0+60000x5 0+60000x5
    promql_expr_test:
      - { eval_time: 20m, expr: ALERTS, exp_samples: [] }
      - eval_time: 23m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringCommitDelayed", alertstate="firing", job_name="sick", operator_name="files", severity="warning"}
            value: 1

  - name: a process dies every five minutes, and moves once; one is replaced twice beside two standbys
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_numSourceRecords{job_name="sick", instance="a"}
        values: 100+100x4 100+100x4 stale
      - series: flink_jobmanager_job_numSourceRecords{job_name="sick", instance="b"}
        values: _x10 100+100x4 100+100x4
      - series: flink_jobmanager_job_numSourceRecords{job_name="well", instance="c"}
        values: 100+100x4 100+100x4 100+100x9
      - series: flink_jobmanager_job_numSourceRecords{job_name="well", instance="d"}
        values: 0+0x19
      - series: flink_jobmanager_job_numSourceRecords{job_name="well", instance="e"}
        values: 0+0x19
    promql_expr_test:
      - { eval_time: 14m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 19m
        expr: ALERTS{alertstate="firing"}
        exp_samples:
          - labels: ALERTS{alertname="ChainringProcessRestarting", alertstate="firing", job_name="sick", severity="critical"}
            value: 1

  - name: files near the limit beside a standby; more files under a higher limit
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_openFiles{job_name="sick", instance="a"}
        values: 900+0x10
      - series: flink_jobmanager_job_maxOpenFiles{job_name="sick", instance="a"}
        values: 1024+0x10
      - series: flink_jobmanager_job_openFiles{job_name="sick", instance="b"}
        values: 10+0x10
      - series: flink_jobmanager_job_maxOpenFiles{job_name="sick", instance="b"}
        values: 65536+0x10
      - series: flink_jobmanager_job_openFiles{job_name="well", instance="c"}
        values: 5000+0x10
      - series: flink_jobmanager_job_maxOpenFiles{job_name="well", instance="c"}
        values: 65536+0x10
    promql_expr_test:
      - eval_time: 10m
        expr: ALERTS
        exp_samples:
          - labels: ALERTS{alertname="ChainringOpenFilesNearLimit", alertstate="firing", job_name="sick", severity="warning"}
            value: 1
