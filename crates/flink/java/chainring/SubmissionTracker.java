package chainring;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.checkpoint.SavepointType;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.state.filesystem.AbstractFsCheckpointStorageAccess;

/**
 * Writes the note files of a task's {@link Submission}, and keeps two submissions from both committing.
 *
 * <p>Flink's file systems have no locks. So a new submission marks the earlier ones as superseded and
 * then looks for a checkpoint that it has missed, while an earlier one completes a checkpoint and then
 * looks for the mark before it commits. At least one of the two sees the other, and fails.
 */
final class SubmissionTracker {
    /** The job's parameters that {@link Resumption} sets. {@code client/cluster.rs} reads the first. */
    static final String DIRECTORY = "chainring.checkpoint-dir", NUMBER = "chainring.submission",
            LINEAGE = "chainring.lineage", NEWEST_SEEN = "chainring.newest-snapshot";

    private final Map<String, String> parameters;
    /** Null unless the job names its checkpoint directory. */
    private final Submission submission;
    private boolean hasCommitted;
    /** The latest stop that has reached this task, or null. */
    private Stop stop;

    /** @param pending this task's note if the stop drains the job, or else null */
    private record Stop(long checkpoint, String savepoint, Path pending) {}

    SubmissionTracker(Environment env) {
        parameters = env.getExecutionConfig().getGlobalJobParameters().toMap();
        submission = !parameters.containsKey(DIRECTORY) ? null : new Submission(
                new Path(parameters.get(DIRECTORY), env.getJobID().toHexString()),
                Integer.parseInt(parameters.get(NUMBER)),
                parameters.get(LINEAGE));
    }

    void opening() throws IOException {
        if (submission == null || submission.has(Submission.STARTED)) {
            return;
        }
        // Check before superseding too, so that a refused submission does not end a running job.
        for (Submission earlier : checkedEarlier()) {
            earlier.note(Submission.SUPERSEDED, "");
        }
        checkedEarlier();
        submission.note(Submission.STARTED, Job.CURRENT.stateIds());
    }

    /** Returns the other submissions. Fails if one has started or taken a snapshot since this one was submitted. */
    private List<Submission> checkedEarlier() throws IOException {
        List<Submission> others = Submission.allIn(submission.jobFolder().getParent());
        others.removeIf(submission::isSameAs);
        if (others.stream().anyMatch(other -> other.number() >= submission.number())
                || !Submission.newestOf(others).equals(parameters.get(NEWEST_SEEN))) {
            throw Worker.unrecoverable("the checkpoint directory " + parameters.get(DIRECTORY) + " has changed since this job"
                    + " was submitted, so it would repeat output; end any other job that uses it, and submit this one"
                    + " again from where the directory can be read");
        }
        return others;
    }

    void committing(long checkpoint) throws IOException {
        if (submission == null) {
            return;
        }
        if (submission.has(Submission.SUPERSEDED)) {
            throw Worker.unrecoverable("a later job has taken over the checkpoint directory " + parameters.get(DIRECTORY));
        }
        if (!hasCommitted) {
            submission.note(Submission.COMMITTED, "");
            hasCommitted = true;
        }
        if (isStop(checkpoint)) {
            submission.note(Submission.LAST_COMMIT + "-" + checkpoint + "-for", stop.savepoint);
        }
    }

    void committed(long checkpoint) throws IOException {
        if (isStop(checkpoint) && stop.pending != null) {
            stop.pending.getFileSystem().delete(stop.pending, false);
        }
    }

    private boolean isStop(long checkpoint) {
        return stop != null && stop.checkpoint == checkpoint;
    }

    void snapshotting(long checkpoint, CheckpointOptions options) throws IOException {
        if (submission != null && options.getCheckpointType() instanceof SavepointType savepoint
                && savepoint.isSynchronous() && !isStop(checkpoint)) {
            String path = AbstractFsCheckpointStorageAccess.decodePathFromReference(options.getTargetLocation()).toString();
            boolean drains = savepoint.shouldDrain();
            submission.note((drains ? Submission.DRAINED : Submission.STOPPED) + "-" + checkpoint + "-at", path);
            stop = new Stop(checkpoint, path, drains ? submission.notePending(path) : null);
        }
    }
}
