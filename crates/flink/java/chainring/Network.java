package chainring;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.io.PullingAsyncDataInput.EndOfDataStatus;
import org.apache.flink.runtime.io.network.api.writer.RecordWriter;
import org.apache.flink.runtime.io.network.api.writer.ResultPartitionWriter;
import org.apache.flink.runtime.io.network.partition.consumer.InputGate;
import org.apache.flink.runtime.plugable.SerializationDelegate;
import org.apache.flink.streaming.runtime.streamrecord.StreamElement;
import org.apache.flink.streaming.runtime.streamrecord.StreamElementSerializer;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.tasks.StreamTask;

/**
 * A task's edges, by their index in the plan. Their widths are read from the running task, since the
 * adaptive scheduler may not follow the plan.
 *
 * <p>A worker has chosen each batch's subtask already, so batches bypass Flink's partitioners.
 */
final class Network {
    private final Map<Integer, InputGate> gates = new LinkedHashMap<>();
    private final Map<Integer, ResultPartitionWriter> writers = new LinkedHashMap<>();
    private final Set<Integer> drained = new HashSet<>();
    private final Set<ResultPartitionWriter> unflushed = new HashSet<>();
    private final DataOutputSerializer buffer = new DataOutputSerializer(1 << 16);
    private final SerializationDelegate<StreamElement> element =
            new SerializationDelegate<>(new StreamElementSerializer<>(BytePrimitiveArraySerializer.INSTANCE));

    Network(StreamTask<?, ?> task) {
        Environment env = task.getEnvironment();
        ClassLoader loader = env.getUserCodeClassLoader().asClassLoader();
        for (var edge : task.getConfiguration().getInPhysicalEdges(loader)) {
            gates.put(Integer.valueOf(edge.getOutputTag().getId()), env.getInputGate(gates.size()));
        }
        for (var edge : task.getConfiguration().getVertexNonChainedOutputs(loader)) {
            writers.put(Integer.valueOf(edge.getOutputTag().getId()), env.getWriter(writers.size()));
        }
    }

    Map<Integer, Integer> inputWidths() {
        Map<Integer, Integer> widths = new TreeMap<>();
        gates.forEach((edge, gate) -> widths.put(edge, gate.getNumberOfInputChannels()));
        return widths;
    }

    Map<Integer, Integer> outputWidths() {
        Map<Integer, Integer> widths = new TreeMap<>();
        writers.forEach((edge, writer) -> widths.put(edge, writer.getNumberOfSubpartitions()));
        return widths;
    }

    /** Blocks under backpressure, and with it the worker. */
    void send(int edge, int channel, byte[] batch) throws IOException {
        ResultPartitionWriter writer = writers.get(edge);
        element.setInstance(new StreamRecord<>(batch));
        writer.emitRecord(RecordWriter.serializeRecord(buffer, element), channel);
        unflushed.add(writer);
    }

    void flush() {
        unflushed.forEach(ResultPartitionWriter::flushAll);
        unflushed.clear();
    }

    /**
     * The input edges that have ended since the last call. Flink tells an operator only of whole
     * inputs, and a producer that was restored as finished has no worker to say so itself.
     */
    List<Integer> newlyDrained() {
        List<Integer> edges = new ArrayList<>();
        gates.forEach((edge, gate) -> {
            if (gate.hasReceivedEndOfData() == EndOfDataStatus.DRAINED && drained.add(edge)) {
                edges.add(edge);
            }
        });
        return edges;
    }

    /** Whether all input has ended, or has been stopped for a savepoint. */
    boolean hasInputEnded() {
        return gates.values().stream().allMatch(gate -> gate.hasReceivedEndOfData() != EndOfDataStatus.NOT_END_OF_DATA);
    }
}
