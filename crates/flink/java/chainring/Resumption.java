package chainring;

import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.configuration.StateRecoveryOptions;
import org.apache.flink.core.fs.Path;

/**
 * Chooses the snapshot that a submission starts from, by the embedded host's rule: the newest in the
 * directory that the job names, unless a savepoint is named from which that does not descend. A directory
 * that only the cluster names is shared by many jobs, and is not looked at.
 *
 * @param snapshot null for the state in the jar, or for none
 */
record Resumption(String snapshot, Lineage lineage) {
    /** The job has read all its input. {@code client/cluster.rs} knows this class by its name. */
    static final class Finished extends IllegalStateException {
        private static final long serialVersionUID = 1;

        Finished(String message) {
            super(message);
        }
    }

    /** The settings that start the job there, and tell its tasks of it. */
    static Configuration settings(Job job, Configuration stated) throws IOException {
        // `flink run` and Kubernetes operators name a savepoint in the configuration.
        String named = stated.get(StateRecoveryOptions.SAVEPOINT_PATH);
        var chosen = named != null
                ? new Resumption(named, Lineage.of(named, null))
                : new Resumption(job.savepoint(), Lineage.of(job.origin(), job.originIdentity()));

        Map<String, String> parameters = new HashMap<>();
        stated.getOptional(PipelineOptions.GLOBAL_JOB_PARAMETERS).ifPresent(parameters::putAll);
        String directory = job.flinkConfig().get(CheckpointingOptions.CHECKPOINTS_DIRECTORY.key());
        if (directory != null) {
            List<Submission> earlier = Submission.allIn(new Path(directory));
            // First, so that a checkpoint that completes meanwhile counts as one that was missed.
            String newest = Submission.newestOf(earlier);
            chosen = chosen.orNewer(new Path(directory), earlier, named != null || job.origin() != null);
            int number = earlier.isEmpty() ? 1 : earlier.get(0).number() + 1;
            parameters.putAll(Map.of(
                    SubmissionTracker.DIRECTORY, directory,
                    SubmissionTracker.NUMBER, "" + number,
                    SubmissionTracker.LINEAGE, chosen.lineage.toString(),
                    SubmissionTracker.NEWEST_SEEN, newest));
        }
        var settings = new Configuration();
        if (chosen.snapshot != null) {
            settings.set(StateRecoveryOptions.SAVEPOINT_PATH, chosen.snapshot);
            try {
                parameters.put(StartupFailurePolicy.FIRST_SNAPSHOT, "" + Snapshots.idOf(chosen.snapshot));
            } catch (IOException unreadable) {
                // Only the JobManager has to be able to read it, and says so if it cannot.
            }
        } else if (job.hasState()) {
            parameters.put(StartupFailurePolicy.FIRST_SNAPSHOT, "in the jar");
        }
        return settings.set(PipelineOptions.GLOBAL_JOB_PARAMETERS, parameters);
    }

    private Resumption orNewer(Path directory, List<Submission> earlier, boolean isNamed) throws IOException {
        for (Submission submission : earlier) {
            String newest = submission.newest();
            var theirs = Lineage.parse(submission.lineage());
            if (newest.isEmpty() && !submission.has(Submission.COMMITTED)) {
                continue;
            } else if (isNamed && !theirs.isSameAs(lineage)) {
                return this;
            }
            checkCanGoOn(submission, newest);
            // The path as it is spelled now, which the same command will give once the savepoint is deleted.
            return new Resumption(newest, lineage.isKnown() ? lineage : theirs);
        }
        for (Path jobFolder : isNamed ? List.<Path>of() : Snapshots.children(directory)) {
            String unknown = Snapshots.newest(jobFolder, List.of());
            if (!unknown.isEmpty()) {
                throw new IllegalStateException(unknown + " is of another job, or of an earlier version of chainring."
                        + " To go on from it, name it with --from-savepoint; or give this job a directory of its own");
            }
        }
        return this;
    }

    /** Throws if a submission has ended, or has committed more than its newest snapshot covers. */
    private static void checkCanGoOn(Submission submission, String newest) throws IOException {
        Path folder = submission.jobFolder();
        List<String> committedFor = submission.texts(Submission.LAST_COMMIT);
        for (String savepoint : submission.texts(Submission.DRAINED)) {
            if (savepoint.equals(newest) || committedFor.contains(savepoint)) {
                // Its watermark is the end of time, so it is not used unasked.
                throw !submission.hasPending(savepoint) ? finished(submission) : new IllegalStateException(
                        "the job in " + folder + " was drained with the savepoint " + savepoint + ", but may not have"
                        + " committed all its output; to commit the rest, name that with --from-savepoint. The job"
                        + " then reads on, and new records are late unless you add"
                        + " -D chainring.state-recovery.reset-watermarks=true");
            }
        }
        if (committedFor.isEmpty() ? newest.isEmpty() && submission.has(Submission.STOPPED) : !anyIsComplete(committedFor)) {
            throw new IllegalStateException("the job in " + folder + " was stopped with the savepoint "
                    + String.join(" or ", submission.texts(Submission.STOPPED))
                    + ", which is no longer there; name its new place with --from-savepoint");
        }
        if (newest.isEmpty()) {
            throw finished(submission);
        }
    }

    private static boolean anyIsComplete(List<String> savepoints) throws IOException {
        for (String savepoint : savepoints) {
            if (Snapshots.isComplete(new Path(savepoint))) {
                return true;
            }
        }
        return false;
    }

    private static IllegalStateException finished(Submission submission) throws IOException {
        Path folder = submission.jobFolder();
        if (!submission.texts(Submission.STARTED).contains(Job.CURRENT.stateIds())) {
            return new IllegalStateException(
                    folder + " is of another job, which has finished; give this one a checkpoint directory of its own");
        }
        return new Finished("the job has already finished, as " + folder + " records, so it reads"
                + " nothing and repeats no output; to run it afresh, use another checkpoint directory");
    }
}
