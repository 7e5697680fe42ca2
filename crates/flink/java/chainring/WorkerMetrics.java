package chainring;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.groups.OperatorMetricGroup;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.Output;
import org.apache.flink.streaming.api.operators.SourceOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;

/** Shows what a worker measures as Flink's metrics and accumulators. See {@code metrics.rs}. */
final class WorkerMetrics {
    record Report(long sent, List<OfOperator> operators, Map<String, Long> totals) {}

    record OfOperator(
            long recordsIn, long recordsOut, long badRecords, Long watermark, boolean idle,
            Map<String, Number> gauges, Map<String, Number> own) {}

    private final Environment env;
    private final Map<Integer, OperatorMetrics> operators = new TreeMap<>();

    WorkerMetrics(Environment env) {
        this.env = env;
    }

    void add(int index, AbstractStreamOperator<byte[]> operator, Output<?> output) {
        operators.put(index, new OperatorMetrics(operator, output));
    }

    /** In declaration order, so the head is first. */
    Set<Integer> members() {
        return operators.keySet();
    }

    /** From any thread. */
    synchronized void show(byte[] json) throws IOException {
        Report report = Job.JSON.readValue(json, Report.class);
        var metrics = report.operators.iterator();
        operators.values().forEach(shown -> shown.show(metrics.next()));
        var task = env.getMetricGroup().getIOMetricGroup();
        set(task.getNumRecordsOutCounter(), report.sent);
        if (env.getAllInputGates().length > 0) {
            set(task.getNumRecordsInCounter(), report.operators.get(0).recordsIn);
        }
        report.totals.forEach((name, total) -> env.getAccumulatorRegistry().getUserMap().put(name, new LongCounter(total)));
    }

    /** Call on the task's thread. These watermarks are only for Flink's UI: the real ones travel inside batches. */
    void showWatermarks() {
        operators.values().forEach(OperatorMetrics::showWatermark);
    }

    /** Overwrites a counter, in which Flink has counted each batch as one record. */
    private static void set(Counter counter, long value) {
        counter.inc(value - counter.getCount());
    }

    private static final class OperatorMetrics {
        private final AbstractStreamOperator<byte[]> operator;
        private final Output<?> output;
        private final Map<String, Number> gauges = new ConcurrentHashMap<>(), own = new ConcurrentHashMap<>();
        private final Counter badRecords;
        private volatile OfOperator latest;
        private long watermark = Long.MIN_VALUE;

        OperatorMetrics(AbstractStreamOperator<byte[]> operator, Output<?> output) {
            this.operator = operator;
            this.output = output;
            badRecords = operator instanceof SourceOperator<?, ?> source
                    ? source.getSourceMetricGroup().getNumRecordsInErrorsCounter()
                    : operator.getMetricGroup().counter("numRecordsInErrors");
        }

        void show(OfOperator metrics) {
            latest = metrics;
            OperatorMetricGroup group = operator.getMetricGroup();
            set(group.getIOMetricGroup().getNumRecordsInCounter(), metrics.recordsIn);
            set(group.getIOMetricGroup().getNumRecordsOutCounter(), metrics.recordsOut);
            set(badRecords, metrics.badRecords);
            update(group, gauges, metrics.gauges);
            update(group.addGroup("user"), own, metrics.own);
        }

        private static void update(MetricGroup group, Map<String, Number> shown, Map<String, Number> values) {
            values.forEach((name, value) -> {
                if (shown.put(name, value == null ? Double.NaN : value) == null) {
                    group.gauge(name, () -> shown.get(name));
                }
            });
        }

        void showWatermark() {
            OfOperator metrics = latest;
            if (metrics.watermark != null && metrics.watermark > watermark) {
                watermark = metrics.watermark;
                output.emitWatermarkStatus(WatermarkStatus.ACTIVE);
                output.emitWatermark(new Watermark(watermark));
            }
            output.emitWatermarkStatus(metrics.idle ? WatermarkStatus.IDLE : WatermarkStatus.ACTIVE);
        }
    }
}
