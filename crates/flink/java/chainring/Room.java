package chainring;

import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.memory.MemCheckpointStreamFactory;
import org.apache.flink.runtime.state.storage.JobManagerCheckpointStorage;

/** The bytes that a snapshot has room for. Flink limits an operator's keyed and other state each by itself. */
record Room(String operator, boolean isInJobManager) {
    private static final int LIMIT = JobManagerCheckpointStorage.DEFAULT_MAX_STATE_SIZE;

    static Room of(Job.Operator operator, CheckpointStreamFactory streams) {
        return new Room(operator.name(), streams instanceof MemCheckpointStreamFactory);
    }

    void check(long bytes) {
        if (isInJobManager && bytes > LIMIT) {
            // Flink would restart the job, which would then come to the same state.
            throw Worker.unrecoverable("the state of `" + operator + "` has outgrown the " + (LIMIT >> 20)
                    + " MB that a JobManager keeps in memory for a subtask; give the job a --checkpoint-dir");
        }
    }
}
