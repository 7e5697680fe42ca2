package chainring;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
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
record Resumption(String snapshot, String lineage) {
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
        String origin = named != null ? named : job.origin();
        var chosen = new Resumption(named != null ? named : job.savepoint(), lineageOf(origin));

        Map<String, String> parameters = new HashMap<>();
        stated.getOptional(PipelineOptions.GLOBAL_JOB_PARAMETERS).ifPresent(parameters::putAll);
        String directory = job.flinkConfig().get(CheckpointingOptions.CHECKPOINTS_DIRECTORY.key());
        if (directory != null) {
            List<Submission> earlier = Submission.allIn(new Path(directory));
            // First, so that a checkpoint that completes meanwhile counts as one that was missed.
            String newest = Submission.newestOf(earlier);
            chosen = chosen.orNewer(new Path(directory), earlier, origin != null);
            int number = earlier.isEmpty() ? 1 : earlier.get(0).number() + 1;
            parameters.putAll(Map.of(
                    Progress.DIRECTORY, directory,
                    Progress.NUMBER, "" + number,
                    Progress.LINEAGE, chosen.lineage,
                    Progress.NEWEST_SEEN, newest));
        }
        var settings = new Configuration();
        if (chosen.snapshot != null) {
            settings.set(StateRecoveryOptions.SAVEPOINT_PATH, chosen.snapshot);
            try {
                parameters.put(Startup.FIRST_SNAPSHOT, "" + Snapshots.idOf(chosen.snapshot));
            } catch (IOException unreadable) {
                // Only the JobManager has to be able to read it, and says so if it cannot.
            }
        } else if (job.hasState()) {
            parameters.put(Startup.FIRST_SNAPSHOT, "in the jar");
        }
        return settings.set(PipelineOptions.GLOBAL_JOB_PARAMETERS, parameters);
    }

    private Resumption orNewer(Path directory, List<Submission> earlier, boolean isNamed) throws IOException {
        for (Submission submission : earlier) {
            String newest = submission.newest();
            if (newest.isEmpty() && !submission.has(Submission.COMMITTED)) {
                continue;
            } else if (isNamed && !submission.lineage().equals(lineage)) {
                return this;
            } else if (newest.isEmpty()) {
                throw ended(submission);
            }
            return new Resumption(newest, submission.lineage());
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

    /** Why a submission that has committed output has left no snapshot. */
    private static IllegalStateException ended(Submission submission) throws IOException {
        Path folder = submission.jobFolder();
        if (submission.has(Submission.STOPPED)) {
            return new IllegalStateException("the job in " + folder + " was stopped with the savepoint "
                    + String.join(" or ", submission.texts(Submission.STOPPED))
                    + ", which is no longer there; name its new place with --from-savepoint");
        }
        if (!submission.texts(Submission.STARTED).contains(Job.CURRENT.stateIds())) {
            return new IllegalStateException(
                    folder + " is of another job, which has finished; give this one a checkpoint directory of its own");
        }
        return new Finished("the job has already finished, as " + folder + " records, so it reads"
                + " nothing and repeats no output; to run it afresh, use another checkpoint directory");
    }

    private static String lineageOf(String origin) {
        String place = origin == null ? "" : new Path(origin).toString();
        return UUID.nameUUIDFromBytes(place.getBytes(StandardCharsets.UTF_8)).toString();
    }
}
