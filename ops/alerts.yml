# Prometheus alert rules for chainring jobs. List this file under `rule_files`.
# They group by job_name, since job_id changes with the checkpoint directory. A standby has the same
# job_name, and `standby` tells it apart. Each `runbook` is the entry of chainring's manual that says what to do.
groups:
  - name: chainring
    rules:
      # `up` has no job_name, and goes when a pod does. So this remembers each job for a day.
      # The uptime is 0 in a standby, and in a process that never gets past its restore.
      - alert: ChainringJobDown
        expr: |
          count by (job_name) (present_over_time(flink_jobmanager_job_standby[1d]))
            unless
          count by (job_name) (flink_jobmanager_job_uptime > 0)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} is not running, or cannot be scraped"
          description: "Its log or its exit code says why. If it was meant to end, silence this for a day."
          runbook: docs/production.md#chainringjobdown

      - alert: ChainringStalled
        expr: max by (job_name) (flink_jobmanager_job_stalled) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A subtask of {{ $labels.job_name }} has hung"
          description: "The job's page names it. Restart the process."
          runbook: docs/production.md#chainringstalled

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
          runbook: docs/production.md#chainringthroughputdown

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
          runbook: docs/production.md#chainringbackpressure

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
          runbook: docs/production.md#chainringcheckpointsfailing

      # A standby takes no checkpoints, however long it waits.
      - alert: ChainringCheckpointTooOld
        expr: |
          max by (job_name) (flink_jobmanager_job_lastCheckpointAge and flink_jobmanager_job_standby == 0)
            > 15 * 60 * 1000
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No checkpoint of {{ $labels.job_name }} has completed in 15 minutes"
          description: "Exactly-once output waits, and a crash would repeat all work since. The job's page shows what holds it up."
          runbook: docs/production.md#chainringcheckpointtooold

      # A file sink keeps a part open for 5 minutes by default.
      - alert: ChainringCommitDelayed
        expr: max by (job_name, operator_name) (flink_taskmanager_job_task_operator_commitDelay) > 20 * 60 * 1000
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Output of {{ $labels.operator_name }} of {{ $labels.job_name }} has waited 20 minutes for its commit"
          description: "Readers do not see it yet. Look at the checkpoints first, and then at the sink's server."
          runbook: docs/production.md#chainringcommitdelayed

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
          runbook: docs/production.md#chainringwatermarkstalled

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
          runbook: docs/production.md#chainringlaterecordsdropped

      - alert: ChainringStatePinned
        expr: max by (job_name, operator_name) (flink_taskmanager_job_task_operator_statePinned) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The state of {{ $labels.operator_name }} of {{ $labels.job_name }} is over its budget and cannot be spilled"
          description: "The job may run out of memory. `chainring doctor` says what to change."
          runbook: docs/production.md#chainringstatepinned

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
          runbook: docs/production.md#chainringstategrowing

      - alert: ChainringRestarting
        expr: sum by (job_name) (increase(flink_jobmanager_job_numRestarts[15m])) >= 3
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} keeps restarting"
          description: "The job's page lists the exceptions."
          runbook: docs/production.md#chainringrestarting

      # A process that dies takes numRestarts with it, and may never be down for long. So this counts
      # the processes that have read records: a new one resets the counter, or has a series of its own.
      - alert: ChainringProcessRestarting
        expr: |
          sum by (job_name) (
            1 + resets(flink_jobmanager_job_numSourceRecords[30m])
              and
            max_over_time(flink_jobmanager_job_numSourceRecords[30m]) > 0
          ) > 3
        labels:
          severity: critical
        annotations:
          summary: "The process of {{ $labels.job_name }} was replaced three times in 30 minutes"
          description: "Its supervisor has the exit codes. Look for a kill at the memory limit or after a failed probe."
          runbook: docs/production.md#chainringprocessrestarting

      - alert: ChainringOpenFilesNearLimit
        expr: max by (job_name) (flink_jobmanager_job_openFiles / flink_jobmanager_job_maxOpenFiles) > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} has over 80% of the files open that it may"
          description: "At the limit, checkpoints, spills and connections fail. Raise the limit, or find what leaks."
          runbook: docs/production.md#chainringopenfilesnearlimit
