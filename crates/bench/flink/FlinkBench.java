import java.time.Duration;
import java.util.List;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.legacy.RichSinkFunction;
import org.apache.flink.streaming.api.functions.source.legacy.RichParallelSourceFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.triggers.CountTrigger;

/** The benchmark workloads on Flink. They are the definition that workloads.rs follows. */
public class FlinkBench {
    static final String[] CHANNELS = {"web", "ios", "android", "store", "partner", "phone", "kiosk", "mail"};

    public static class Order {
        public long id, user, amount, ts;
        public String channel;
    }

    /** Flat, as a nested POJO costs Flink more to serialise. */
    public static class NamedOrder {
        public long id, user, amount, ts;
        public String channel, name;
    }

    /** Departures from the standard workload `keyed`. 0 keys stands for the usual 10,000. */
    record Variation(long keys, boolean stringKeys) {
        static final Variation NONE = new Variation(0, false);

        static Variation of(List<String> flags) {
            int keys = flags.indexOf("--keys");
            return new Variation(keys < 0 ? 0 : Long.parseLong(flags.get(keys + 1)), flags.contains("--string-keys"));
        }
    }

    public static class Stat {
        public long count, sum;
    }

    static long mix(long i) {
        long z = (i + 1) * 0x9E3779B97F4A7C15L;
        z = (z ^ (z >>> 30)) * 0xBF58476D1CE4E5B9L;
        z = (z ^ (z >>> 27)) * 0x94D049BB133111EBL;
        return z ^ (z >>> 31);
    }

    static Order order(long i) {
        long h = mix(i);
        Order o = new Order();
        o.id = i;
        o.user = (h >>> 1) % 10_000;
        o.amount = (h >>> 24) % 10_000;
        o.ts = i / 10;
        o.channel = CHANNELS[(int) (h >>> 61)];
        return o;
    }

    static Make<Order> orders(long keys) {
        if (keys == 0) return FlinkBench::order;
        return i -> {
            Order o = order(i);
            o.user = (mix(i) >>> 1) % keys;
            return o;
        };
    }

    static NamedOrder named(Order o) {
        NamedOrder named = new NamedOrder();
        named.id = o.id;
        named.user = o.user;
        named.amount = o.amount;
        named.ts = o.ts;
        named.channel = o.channel;
        named.name = "user-" + o.user;
        return named;
    }

    static String json(long i) {
        Order o = order(i);
        return "{\"id\":" + o.id + ",\"user\":" + o.user + ",\"amount\":" + o.amount + ",\"ts\":" + o.ts
                + ",\"channel\":\"" + o.channel + "\"}";
    }

    interface Make<T> extends java.io.Serializable {
        T at(long i);
    }

    /** Subtask s of p emits the records s, s + p, s + 2p, ... below n. */
    static class Generator<T> extends RichParallelSourceFunction<T> {
        final long n;
        final Make<T> make;

        Generator(long n, Make<T> make) {
            this.n = n;
            this.make = make;
        }

        @Override
        public void run(SourceContext<T> ctx) {
            var task = getRuntimeContext().getTaskInfo();
            int step = task.getNumberOfParallelSubtasks();
            for (long i = task.getIndexOfThisSubtask(); i < n; i += step) {
                ctx.collect(make.at(i));
            }
        }

        @Override
        public void cancel() {}
    }

    interface Weigh<T> extends java.io.Serializable {
        long of(T value);
    }

    static class Checksum<T> extends RichSinkFunction<T> {
        final Weigh<T> weigh;
        long rows, sum;

        Checksum(Weigh<T> weigh) {
            this.weigh = weigh;
        }

        @Override
        public void invoke(T value, Context context) {
            rows++;
            sum += weigh.of(value);
        }

        @Override
        public void finish() {
            getRuntimeContext().addAccumulator("rows", new LongCounter(rows));
            getRuntimeContext().addAccumulator("sum", new LongCounter(sum));
        }
    }

    static class Parse extends RichMapFunction<String, Order> {
        transient ObjectReader reader;

        @Override
        public void open(OpenContext context) {
            reader = new ObjectMapper().readerFor(Order.class);
        }

        @Override
        public Order map(String line) throws Exception {
            return reader.readValue(line);
        }
    }

    static class CountAndSum implements AggregateFunction<Order, Stat, Stat> {
        public Stat createAccumulator() {
            return new Stat();
        }

        public Stat add(Order o, Stat s) {
            s.count++;
            s.sum += o.amount;
            return s;
        }

        public Stat getResult(Stat s) {
            return s;
        }

        public Stat merge(Stat a, Stat b) {
            a.count += b.count;
            a.sum += b.sum;
            return a;
        }
    }

    static DataStream<Order> timed(DataStream<Order> orders) {
        return orders.assignTimestampsAndWatermarks(
                WatermarkStrategy.<Order>forBoundedOutOfOrderness(Duration.ofSeconds(1))
                        .withTimestampAssigner((o, previous) -> o.ts));
    }

    /** Each order has a millisecond of its own, shuffled within blocks of ten seconds. */
    static KeyedStream<Order, Long> shuffled(StreamExecutionEnvironment env, long n) {
        Make<Order> make = i -> {
            Order o = order(i);
            o.ts = i - i % 10_000 + i * 7919 % 10_000;
            return o;
        };
        return env.addSource(new Generator<>(n, make), Types.POJO(Order.class))
                .assignTimestampsAndWatermarks(WatermarkStrategy.<Order>forBoundedOutOfOrderness(Duration.ofSeconds(10))
                        .withTimestampAssigner((o, previous) -> o.ts))
                .keyBy(o -> o.user);
    }

    static DataStream<Long> rising(DataStream<Order> orders) {
        Pattern<Order, Order> pattern = Pattern.<Order>begin("small").where(SimpleCondition.of(o -> o.amount < 1000))
                .followedBy("medium").where(SimpleCondition.of(o -> o.amount >= 4500 && o.amount < 5500))
                .followedBy("large").where(SimpleCondition.of(o -> o.amount >= 9000))
                .within(Duration.ofMinutes(5));
        return CEP.pattern(orders, pattern).select(found -> found.get("small").get(0).amount
                + found.get("medium").get(0).amount + found.get("large").get(0).amount, Types.LONG);
    }

    static void build(StreamExecutionEnvironment env, String workload, long n, Variation how) {
        Checksum<Stat> stats = new Checksum<>(s -> s.count * s.sum);
        if (workload.equals("pattern")) {
            rising(shuffled(env, n)).addSink(new Checksum<>(sum -> sum));
            return;
        }
        if (workload.equals("count-trigger")) {
            shuffled(env, n).window(TumblingEventTimeWindows.of(Duration.ofMinutes(50))).trigger(CountTrigger.of(10))
                    .aggregate(new CountAndSum()).addSink(new Checksum<>(s -> s.count));
            return;
        }
        if (workload.equals("json")) {
            DataStream<String> lines = env.addSource(new Generator<>(n, FlinkBench::json), Types.STRING);
            timed(lines.map(new Parse())).keyBy(o -> o.user)
                    .window(TumblingEventTimeWindows.of(Duration.ofMinutes(5)))
                    .aggregate(new CountAndSum()).addSink(stats);
            return;
        }
        DataStream<Order> orders = env.addSource(new Generator<>(n, orders(how.keys())), Types.POJO(Order.class));
        if (workload.equals("keyed") && how.stringKeys()) {
            orders.map(FlinkBench::named).keyBy(o -> o.name).reduce((total, o) -> {
                total.amount += o.amount;
                return total;
            }).addSink(new Checksum<>(o -> o.user));
            return;
        }
        switch (workload) {
            case "etl", "etl-partial", "etl-unchained" -> {
                SingleOutputStreamOperator<Order> kept = orders.map(o -> {
                    o.amount = o.amount * 108 / 100;
                    return o;
                }).filter(o -> o.amount % 4 != 0);
                kept.addSink(new Checksum<>(o -> o.amount + o.channel.length()));
                if (workload.equals("etl-partial")) kept.startNewChain();
                if (workload.equals("etl-unchained")) env.disableOperatorChaining();
            }
            case "keyed" -> orders.keyBy(o -> o.user).reduce((total, o) -> {
                total.amount += o.amount;
                return total;
            }).addSink(new Checksum<>(o -> o.user));
            case "sliding" -> timed(orders).keyBy(o -> o.user)
                    .window(SlidingEventTimeWindows.of(Duration.ofMinutes(5), Duration.ofMinutes(1)))
                    .aggregate(new CountAndSum()).addSink(stats);
            default -> throw new IllegalArgumentException("unknown workload " + workload);
        }
    }

    static JobExecutionResult run(String workload, long n, int parallelism, boolean reuse, Variation how)
            throws Exception {
        Configuration config = new Configuration();
        config.setString("pipeline.object-reuse", Boolean.toString(reuse));
        config.setString("pipeline.generic-types", "false");
        config.setString("rest.bind-address", "localhost");
        config.setString("jobmanager.bind-host", "localhost");
        config.setString("taskmanager.bind-host", "localhost");
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(parallelism, config);
        build(env, workload, n, how);
        return env.execute(workload);
    }

    public static void main(String[] args) throws Exception {
        String workload = args[0];
        long n = Long.parseLong(args[1]);
        int parallelism = Integer.parseInt(args[2]);
        boolean reuse = Boolean.parseBoolean(args[3]);
        Variation how = Variation.of(List.of(args));
        run(workload, n / 2, parallelism, reuse, how); // warms the JIT
        long startup = run(workload, 0, parallelism, reuse, how).getNetRuntime();
        System.gc();
        JobExecutionResult result = run(workload, n, parallelism, reuse, how);
        System.out.printf("{\"workload\":\"%s\",\"records\":%d,\"parallelism\":%d,\"object_reuse\":%b,"
                        + "\"seconds\":%.3f,\"rows\":%d,\"checksum\":%d}%n",
                workload, n, parallelism, reuse, (result.getNetRuntime() - startup) / 1000.0,
                result.<Long>getAccumulatorResult("rows"), result.<Long>getAccumulatorResult("sum"));
    }
}
