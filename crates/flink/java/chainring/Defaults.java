package chainring;

import java.time.Duration;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.RestartStrategyOptions;

/** Defaults for settings that neither the job nor the cluster sets. */
final class Defaults {
    private static final Duration CHECKPOINT_INTERVAL = Duration.ofSeconds(5);
    private static final int RESTARTS_IN_A_ROW = 3;

    /** {@code stated} has the settings of the job and of the cluster. */
    static Configuration given(Configuration stated) {
        var defaults = new Configuration();
        if (stated.getOptional(CheckpointingOptions.CHECKPOINTING_INTERVAL).filter(it -> !it.isZero()).isPresent()) {
            return defaults;
        }
        // Sinks commit only at checkpoints.
        defaults.set(CheckpointingOptions.CHECKPOINTING_INTERVAL, CHECKPOINT_INTERVAL);
        // With checkpointing on, Flink restarts for ever by default, which this job has not asked for.
        var attempts = RestartStrategyOptions.RESTART_STRATEGY_EXPONENTIAL_DELAY_ATTEMPTS;
        if (!stated.contains(CheckpointingOptions.CHECKPOINTS_DIRECTORY)
                && !stated.contains(RestartStrategyOptions.RESTART_STRATEGY)
                && !stated.contains(attempts)) {
            defaults.set(RestartStrategyOptions.RESTART_STRATEGY, "exponential-delay");
            defaults.set(attempts, RESTARTS_IN_A_ROW);
        }
        return defaults;
    }
}
