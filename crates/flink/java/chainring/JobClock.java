package chainring;

import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.runtime.execution.Environment;

/** The JobManager's monotonic clock, in milliseconds. It numbers the probes: see {@code probes.rs}. */
final class JobClock implements AggregateFunction<Long, Long, Long> {
    private static final long serialVersionUID = 1;

    /** Only on the JobManager. */
    static long now() {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
    }

    /** Reads the clock from a task. A global aggregate is a task's only way to run code on the JobManager. */
    static long ask(Environment env) throws IOException {
        return env.getGlobalAggregateManager().updateGlobalAggregate("chainring.clock", 0L, new JobClock());
    }

    @Override
    public Long getResult(Long unused) {
        return now();
    }

    @Override
    public Long createAccumulator() {
        return 0L;
    }

    @Override
    public Long add(Long value, Long unused) {
        return unused;
    }

    @Override
    public Long merge(Long other, Long unused) {
        return unused;
    }
}
