package chainring;

import chainring.ToWorker.Purpose;
import java.io.IOException;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.checkpoint.SavepointType;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.CheckpointableKeyedStateBackend;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.operators.*;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;

/**
 * The Flink operator for one chainring operator that is not a source. It holds the state and the metrics.
 * The head of a chain also forwards the input to the worker; no record passes between chained operators here.
 */
final class WorkerOperator extends AbstractStreamOperator<byte[]>
        implements OneInputStreamOperator<byte[], byte[]>, TwoInputStreamOperator<byte[], byte[], byte[]>, BoundedMultiInput {

    static final class Factory extends AbstractStreamOperatorFactory<byte[]>
            implements OneInputStreamOperatorFactory<byte[], byte[]>, TwoInputStreamOperatorFactory<byte[], byte[], byte[]> {
        private static final long serialVersionUID = 1;
        private final int index;

        Factory(int index) {
            this.index = index;
        }

        @Override
        @SuppressWarnings("unchecked")
        public <T extends StreamOperator<byte[]>> T createStreamOperator(StreamOperatorParameters<byte[]> parameters) {
            return (T) new WorkerOperator(index, parameters);
        }

        @Override
        @SuppressWarnings("rawtypes")
        public Class<? extends StreamOperator> getStreamOperatorClass(ClassLoader loader) {
            return WorkerOperator.class;
        }
    }

    private final transient Job.Operator operator;
    private final transient Worker worker;
    /** Null except at the head. */
    private final transient InputForwarder forwarder;
    /** Null without state, so that a savepoint still fits once the operator is removed. */
    private transient WorkerOperatorState state;
    /** Of the snapshot under way. */
    private transient Purpose purpose;
    private transient Room room;

    private WorkerOperator(int index, StreamOperatorParameters<byte[]> parameters) {
        super(parameters);
        operator = Job.CURRENT.operator(index);
        worker = Worker.join(index, this, parameters);
        forwarder = parameters.getStreamConfig().isChainStart() ? new InputForwarder(worker) : null;
    }

    @Override
    public void initializeState(StateInitializationContext context) throws Exception {
        if (operator.state() != null) {
            var restored = getContainingTask().getEnvironment().getTaskStateManager().prioritizedOperatorState(getOperatorID());
            state = new WorkerOperatorState(operator, worker, context, restored.getJobManagerManagedKeyedState());
        }
    }

    /** Flink opens the head last. */
    @Override
    public void open() throws IOException {
        if (forwarder != null) {
            forwarder.open();
        }
    }

    @Override
    public void processElement(StreamRecord<byte[]> batch) throws IOException {
        forwarder.take(batch.getValue());
    }

    @Override
    public void processElement1(StreamRecord<byte[]> batch) throws IOException {
        processElement(batch);
    }

    @Override
    public void processElement2(StreamRecord<byte[]> batch) throws IOException {
        processElement(batch);
    }

    @Override
    public void endInput(int input) throws IOException {
        if (forwarder != null) {
            forwarder.request(ToWorker.TICK);
        }
    }

    /** In a chain that starts with a source, this is the only sign of a stop with drain. */
    @Override
    public void finish() throws IOException {
        if (forwarder != null) {
            forwarder.request(ToWorker.FINISH);
        } else {
            worker.call(ToWorker.FINISH);
        }
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) throws IOException {
        if (forwarder != null) {
            forwarder.flush();
        }
    }

    @Override
    public OperatorSnapshotFutures snapshotState(
            long checkpoint, long time, CheckpointOptions options, CheckpointStreamFactory streams) throws Exception {
        purpose = options.getCheckpointType() instanceof SavepointType savepoint
                ? savepoint.isSynchronous() ? Purpose.STOP : Purpose.SAVEPOINT
                : Purpose.CHECKPOINT;
        room = Room.of(operator, streams);
        worker.submission.snapshotting(checkpoint, options);
        OperatorSnapshotFutures futures = super.snapshotState(checkpoint, time, options, streams);
        if (operator.keyed()) {
            var groups = ((CheckpointableKeyedStateBackend<?>) getKeyedStateBackend()).getKeyGroupRange();
            state.upload(checkpoint, options.getCheckpointType(), groups, streams, futures);
        }
        return futures;
    }

    @Override
    public void snapshotState(StateSnapshotContext context) throws Exception {
        var request = ToWorker.snapshot(operator.index(), context.getCheckpointId(), purpose);
        if (state == null) {
            worker.call(request);
        } else {
            state.store(request, room);
        }
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) throws Exception {
        super.notifyCheckpointComplete(checkpoint);
        if (state != null) {
            state.completed(checkpoint);
        }
        if (forwarder != null) {
            worker.commit(checkpoint);
        }
    }

    @Override
    public void notifyCheckpointAborted(long checkpoint) throws Exception {
        super.notifyCheckpointAborted(checkpoint);
        if (state != null) {
            state.aborted(checkpoint);
        }
    }

    @Override
    public void close() throws Exception {
        try {
            worker.close();
        } finally {
            super.close();
        }
    }

    @Override
    protected boolean isUsingCustomRawKeyedState() {
        return true;
    }

    // Keys and event time are the worker's business, so Flink's own handling of both is turned off.

    @Override
    @SuppressWarnings("rawtypes")
    public void setKeyContextElement1(StreamRecord batch) {}

    @Override
    @SuppressWarnings("rawtypes")
    public void setKeyContextElement2(StreamRecord batch) {}

    @Override
    public void processWatermark(Watermark watermark) {}

    @Override
    public void processWatermark1(Watermark watermark) {}

    @Override
    public void processWatermark2(Watermark watermark) {}

    @Override
    public void processWatermarkStatus(WatermarkStatus status) {}

    @Override
    protected void processWatermarkStatus(WatermarkStatus status, int input) {}
}
