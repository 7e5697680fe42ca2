package chainring;

import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.source.*;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.streaming.api.operators.*;

/** Stands for a source. Its splits and its enumerator's state are bytes that only workers read. */
final class WorkerSource implements Source<byte[], WorkerSource.Split, WorkerSource.EnumeratorState> {
    private static final long serialVersionUID = 1;

    /** Of the two stored forms below. They are in users' savepoints. */
    private static final int FORMAT = 1;

    /** A split with its position. */
    record Split(byte[] bytes) implements SourceSplit {
        /** All splits share one id, or Flink would keep metrics for every split that there has ever been. */
        @Override
        public String splitId() {
            return "all";
        }
    }

    /** A split on its way to a subtask. */
    record PendingSplit(int subtask, byte[] split) implements java.io.Serializable {}

    /** What the enumerator stores. {@code discoveryState} is empty before the first discovery. */
    record EnumeratorState(byte[] discoveryState, boolean complete, List<PendingSplit> waiting) {}

    /** Flink's own source operator. A reader cannot reach its task, so this gives it the worker. */
    static final class Factory extends SourceOperatorFactory<byte[]> {
        private static final long serialVersionUID = 1;
        private final WorkerSource source;

        Factory(WorkerSource source) {
            super(source, WatermarkStrategy.noWatermarks());
            this.source = source;
            setChainingStrategy(ChainingStrategy.HEAD);
        }

        @Override
        @SuppressWarnings("unchecked")
        public <T extends StreamOperator<byte[]>> T createStreamOperator(StreamOperatorParameters<byte[]> parameters) {
            T operator = super.createStreamOperator(parameters);
            source.worker = Worker.join(source.index, (AbstractStreamOperator<byte[]>) operator, parameters);
            return operator;
        }
    }

    private final int index;
    /** Each task has its own copy of this object. */
    private transient Worker worker;

    WorkerSource(int index) {
        this.index = index;
    }

    /** Only split discovery could tell, and in streaming mode it makes no difference. */
    @Override
    public Boundedness getBoundedness() {
        return Boundedness.CONTINUOUS_UNBOUNDED;
    }

    @Override
    public SourceReader<byte[], Split> createReader(SourceReaderContext context) {
        return new WorkerReader(index, worker, context);
    }

    @Override
    public SplitEnumerator<Split, EnumeratorState> createEnumerator(SplitEnumeratorContext<Split> context) throws IOException {
        try (InputStream packaged = Job.resource("state/" + index)) {
            return new WorkerEnumerator(context, new EnumeratorState(packaged == null ? new byte[0] : packaged.readAllBytes(), false, List.of()));
        }
    }

    @Override
    public SplitEnumerator<Split, EnumeratorState> restoreEnumerator(SplitEnumeratorContext<Split> context, EnumeratorState state) {
        return new WorkerEnumerator(context, state);
    }

    @Override
    public SimpleVersionedSerializer<Split> getSplitSerializer() {
        return new Stored<>() {
            @Override
            public byte[] serialize(Split split) {
                return split.bytes;
            }

            @Override
            Split read(byte[] bytes) {
                return new Split(bytes);
            }
        };
    }

    @Override
    public SimpleVersionedSerializer<EnumeratorState> getEnumeratorCheckpointSerializer() {
        return new Stored<>() {
            @Override
            public byte[] serialize(EnumeratorState state) throws IOException {
                var out = new DataOutputSerializer(256);
                writeBytes(out, state.discoveryState);
                out.writeBoolean(state.complete);
                for (PendingSplit pending : state.waiting) {
                    out.writeInt(pending.subtask);
                    writeBytes(out, pending.split);
                }
                return out.getCopyOfBuffer();
            }

            @Override
            EnumeratorState read(byte[] bytes) throws IOException {
                var in = new DataInputDeserializer(bytes);
                var state = new EnumeratorState(readBytes(in), in.readBoolean(), new ArrayList<>());
                while (in.available() > 0) {
                    state.waiting.add(new PendingSplit(in.readInt(), readBytes(in)));
                }
                return state;
            }
        };
    }

    private abstract static class Stored<T> implements SimpleVersionedSerializer<T> {
        abstract T read(byte[] bytes) throws IOException;

        @Override
        public int getVersion() {
            return FORMAT;
        }

        @Override
        public T deserialize(int format, byte[] bytes) throws IOException {
            if (format != FORMAT) {
                throw new IOException("a source's state was not written by this version of chainring");
            }
            return read(bytes);
        }

        static void writeBytes(DataOutputSerializer out, byte[] bytes) throws IOException {
            out.writeInt(bytes.length);
            out.write(bytes);
        }

        static byte[] readBytes(DataInputDeserializer in) throws IOException {
            byte[] bytes = new byte[in.readInt()];
            in.readFully(bytes);
            return bytes;
        }
    }
}
