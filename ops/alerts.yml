# Prometheus alert rules for chainring jobs. List this file under `rule_files`.
# They group by job_name, since job_id is new in every process.
groups:
  - name: chainring
    rules:
      - alert: ChainringThroughputDown
        expr: |
          sum by (job_name) (rate(flink_jobmanager_job_numSourceRecords[5m]))
            < 0.8 * sum by (job_name) (rate(flink_jobmanager_job_numSourceRecords[1h] offset 5m))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} reads over 20% fewer records than in the hour before"
          description: "Run `chainring doctor` to tell a slower job from quieter input."

      - alert: ChainringBackpressure
        expr: |
          max by (job_name, task_name) (
            rate(flink_taskmanager_job_task_accumulateBackPressuredTimeMs[5m])
          ) > 500
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task_name }} of {{ $labels.job_name }} is blocked over half of the time"
          description: "The cause is downstream of this task. `chainring doctor` names the operator."

      - alert: ChainringCheckpointsFailing
        expr: |
          sum by (job_name) (increase(flink_jobmanager_job_numberOfFailedCheckpoints[15m])) > 0
            and
          sum by (job_name) (increase(flink_jobmanager_job_numberOfCompletedCheckpoints[15m])) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Checkpoints of {{ $labels.job_name }} fail, and none has completed in 15 minutes"
          description: "Exactly-once output is not being committed. The job's page shows each failure's cause."

      # A watermark that stands still with no input is only a quiet stream.
      - alert: ChainringWatermarkStalled
        expr: |
          max by (job_name, operator_name) (flink_taskmanager_job_task_operator_watermarkStillTimeMs) > 10 * 60 * 1000
            and
          sum by (job_name, operator_name) (rate(flink_taskmanager_job_task_operator_numRecordsIn[5m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Event time stands still at {{ $labels.operator_name }} of {{ $labels.job_name }} while records arrive"
          description: "No window fires. `chainring doctor` names the source that holds the watermark back."

      # The count is restored with the job, and a rescale moves it between subtasks. So this compares
      # sums, where `increase` would see resets.
      - alert: ChainringLateRecordsDropped
        expr: |
          sum by (job_name, operator_name) (flink_taskmanager_job_task_operator_numLateRecordsDropped)
            > (
              sum by (job_name, operator_name) (flink_taskmanager_job_task_operator_numLateRecordsDropped offset 15m)
                or
              0 * sum by (job_name, operator_name) (flink_taskmanager_job_task_operator_numLateRecordsDropped)
            )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operator_name }} of {{ $labels.job_name }} drops records that come too late"
          description: "Its results lack them. `chainring doctor` says how late they were, and which input moved the watermark."

      - alert: ChainringStatePinned
        expr: max by (job_name, operator_name) (flink_taskmanager_job_task_operator_statePinned) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The state of {{ $labels.operator_name }} of {{ $labels.job_name }} is over its budget and cannot be spilled"
          description: "The job may run out of memory. `chainring doctor` says what to change."

      - record: chainring:state_bytes:sum
        expr: |
          sum by (job_name, operator_name) (
            flink_taskmanager_job_task_operator_stateMemoryBytes + flink_taskmanager_job_task_operator_stateDiskBytes
          )

      # Each day's least size, since windows that fire and files that are merged make a saw-tooth.
      - alert: ChainringStateGrowing
        expr: |
          min_over_time(chainring:state_bytes:sum[1d]) > 1e8
            and
          min_over_time(chainring:state_bytes:sum[1d]) > 1.05 * min_over_time(chainring:state_bytes:sum[1d] offset 1d)
            and
          min_over_time(chainring:state_bytes:sum[1d] offset 1d) > 1.05 * min_over_time(chainring:state_bytes:sum[1d] offset 2d)
            and
          min_over_time(chainring:state_bytes:sum[1d] offset 2d) > 1.05 * min_over_time(chainring:state_bytes:sum[1d] offset 3d)
        labels:
          severity: warning
        annotations:
          summary: "The state of {{ $labels.operator_name }} of {{ $labels.job_name }} has grown for three days"
          description: "Unless a longer window or time-to-live is still filling, it will fill the disk. Run `chainring doctor`."

      - alert: ChainringRestarting
        expr: sum by (job_name) (increase(flink_jobmanager_job_numRestarts[15m])) >= 3
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} keeps restarting"
          description: "The job's page lists the exceptions."
