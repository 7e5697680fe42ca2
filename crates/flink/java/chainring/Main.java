package chainring;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.operators.ChainingStrategy;
import org.apache.flink.streaming.api.transformations.*;
import org.apache.flink.streaming.runtime.partitioner.*;
import org.apache.flink.util.OutputTag;

/** Declares one Flink operator for each operator of the job, and hands the graph to Flink. */
public final class Main {
    static final TypeInformation<byte[]> BYTES = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;

    /** Flink requires a key selector on a keyed edge. It is never called, as workers partition their own output. */
    private static final KeySelector<byte[], Integer> NO_KEY = batch -> 0;

    private final Map<Integer, Transformation<byte[]>> declared = new HashMap<>();
    private final Map<Integer, WorkerSource.Factory> sourcesByNode = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        Job job = Job.CURRENT;
        if (arguments.length > 0) {
            throw new IllegalArgumentException(
                    "the arguments of a chainring job are fixed when its jar is written; give them with --flink-jar");
        }
        String version = EnvironmentInformation.getVersion();
        if (!version.startsWith(job.flinkVersion() + ".")) {
            throw new IllegalStateException("this jar was made for Flink " + job.flinkVersion()
                    + ", but this is Flink " + version + "; package the job with its FLINK_HOME");
        }

        var env = StreamExecutionEnvironment.getExecutionEnvironment();
        var stated = Configuration.fromMap(env.getConfiguration().toMap());
        var config = Configuration.fromMap(job.flinkConfig());
        stated.addAll(config);
        config.addAll(Defaults.given(stated));
        config.addAll(Resumption.settings(job, stated));
        env.configure(config);

        Main main = new Main();
        job.operators().forEach(operator -> env.addOperator(main.declare(operator)));
        StreamGraph graph = env.getStreamGraph();
        main.sourcesByNode.forEach((node, factory) -> graph.getStreamNode(node).setOperatorFactory(factory));
        graph.setJobName(job.name());
        env.execute(graph);
    }

    private Transformation<byte[]> declare(Job.Operator operator) {
        var chaining = operator.startsChain() ? ChainingStrategy.HEAD : ChainingStrategy.ALWAYS;
        PhysicalTransformation<byte[]> node = operator.inputs().isEmpty() ? source(operator) : member(operator);
        node.setUid(operator.uid());
        node.setMaxParallelism(operator.maxParallelism());
        node.setSlotSharingGroup(operator.slotSharingGroup());
        node.setChainingStrategy(chaining);
        declared.put(operator.index(), node);
        return node;
    }

    private PhysicalTransformation<byte[]> source(Job.Operator operator) {
        var source = new WorkerSource(operator.index());
        var node = new SourceTransformation<>(
                operator.name(), source, WatermarkStrategy.noWatermarks(), BYTES, operator.parallelism());
        sourcesByNode.put(node.getId(), new WorkerSource.Factory(source));
        return node;
    }

    private PhysicalTransformation<byte[]> member(Job.Operator operator) {
        var factory = new WorkerOperator.Factory(operator.index());
        Transformation<byte[]> first = input(operator, 0), second = input(operator, 1);
        if (second == null) {
            var node = new OneInputTransformation<>(first, operator.name(), factory, BYTES, operator.parallelism());
            if (operator.keyed()) {
                node.setStateKeySelector(NO_KEY);
                node.setStateKeyType(Types.INT);
            }
            return node;
        }
        var node = new TwoInputTransformation<>(first, second, operator.name(), factory, BYTES, operator.parallelism());
        if (operator.keyed()) {
            node.setStateKeySelectors(NO_KEY, NO_KEY);
            node.setStateKeyType(Types.INT);
        }
        return node;
    }

    /** All edges into one input of an operator, or null if there are none. */
    private Transformation<byte[]> input(Job.Operator operator, int input) {
        List<Transformation<byte[]>> edges = operator.inputs().stream()
                .filter(edge -> edge.input() == input)
                .map(edge -> edge(edge, operator.maxParallelism()))
                .toList();
        return switch (edges.size()) {
            case 0 -> null;
            case 1 -> edges.get(0);
            default -> new UnionTransformation<>(edges);
        };
    }

    /** Each edge is declared as a side output, since its tag is the only label that Flink shows at both ends. */
    private Transformation<byte[]> edge(Job.Edge edge, int keyGroups) {
        var tag = new OutputTag<>(Integer.toString(edge.index()), BYTES);
        StreamPartitioner<byte[]> wiring = switch (edge.strategy()) {
            case "FORWARD" -> new ForwardPartitioner<>();
            case "HASH" -> new KeyGroupStreamPartitioner<>(NO_KEY, keyGroups);
            case "REBALANCE" -> new RebalancePartitioner<>();
            case "RESCALE" -> new RescalePartitioner<>();
            case "SHUFFLE" -> new ShufflePartitioner<>();
            case "BROADCAST" -> new BroadcastPartitioner<>();
            case "GLOBAL" -> new GlobalPartitioner<>();
            case "CUSTOM" -> new CustomPartitionerWrapper<Integer, byte[]>((key, width) -> 0, NO_KEY);
            default -> throw new IllegalArgumentException("unknown ship strategy " + edge.strategy());
        };
        return new PartitionTransformation<>(new SideOutputTransformation<>(declared.get(edge.from()), tag), wiring);
    }
}
