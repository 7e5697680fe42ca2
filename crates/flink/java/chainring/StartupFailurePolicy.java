package chainring;

import java.io.IOException;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.runtime.execution.Environment;

/**
 * Decides whether an error at open ends the job. It does for a job that has never run, which is more
 * likely set up wrongly than unlucky.
 *
 * <p>A task cannot tell that alone: a new JobManager counts attempts from 0 again, and a task without
 * state is not told of a restore. So the tasks combine what they know in a global aggregate.
 */
final class StartupFailurePolicy {
    /** The job's parameter with the id of the snapshot that it was submitted with, if there is one. */
    static final String FIRST_SNAPSHOT = "chainring.first-snapshot";

    /** How far the job is known to have come. A later one beats an earlier one. */
    private enum Stage { UNKNOWN, FRESH, RESTORED, CHECKPOINTED }

    /** The restarts allowed to a job that was restored, and has no checkpoint of its own yet. */
    private static final int RESTARTS = 3;

    private final Environment env;
    private Stage stage;

    StartupFailurePolicy(Environment env) throws IOException {
        this.env = env;
        String first = env.getExecutionConfig().getGlobalJobParameters().toMap().get(FIRST_SNAPSHOT);
        var restored = env.getTaskStateManager().getRestoreCheckpointId();
        boolean isSource = env.getAllInputGates().length == 0;
        if (restored.isPresent() && !restored.get().toString().equals(first)) {
            stage = Stage.CHECKPOINTED;
        } else if (first != null) {
            stage = Stage.RESTORED;
        } else {
            // A source always has state, so it would know of a restore.
            stage = isSource ? Stage.FRESH : Stage.UNKNOWN;
        }
        exchangeStage();
    }

    /** Whether this task has restored or completed a checkpoint that this submission took. */
    boolean hasOwnCheckpoint() {
        return stage == Stage.CHECKPOINTED;
    }

    void checkpointComplete() throws IOException {
        if (!hasOwnCheckpoint()) {
            stage = Stage.CHECKPOINTED;
            exchangeStage();
        }
    }

    boolean isErrorFinal() throws IOException {
        int attempt = env.getTaskInfo().getAttemptNumber();
        return switch (exchangeStage()) {
            case CHECKPOINTED -> false;
            case FRESH -> attempt == 0 || attempt >= RESTARTS;
            case UNKNOWN, RESTORED -> attempt >= RESTARTS;
        };
    }

    /** Reports this task's stage, and returns the latest stage that any task has reported. */
    private Stage exchangeStage() throws IOException {
        // As a number, since Flink's RPC does not know the job's classes.
        int latest = env.getGlobalAggregateManager().updateGlobalAggregate("chainring.stage", stage.ordinal(), new Max());
        return Stage.values()[latest];
    }

    private static final class Max implements AggregateFunction<Integer, Integer, Integer> {
        private static final long serialVersionUID = 1;

        @Override
        public Integer createAccumulator() {
            return 0;
        }

        @Override
        public Integer add(Integer value, Integer max) {
            return merge(value, max);
        }

        @Override
        public Integer getResult(Integer max) {
            return max;
        }

        @Override
        public Integer merge(Integer one, Integer other) {
            return Math.max(one, other);
        }
    }
}
