import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs a workload on a cluster that has these classes on its class path. Usage: WORKLOAD RECORDS PARALLELISM URL. */
public class FlinkCluster {
    public static void main(String[] args) throws Exception {
        String workload = args[0];
        long n = Long.parseLong(args[1]);
        int parallelism = Integer.parseInt(args[2]);
        var url = java.net.URI.create(args[3]);
        Configuration config = new Configuration();
        config.setString("pipeline.object-reuse", "true");
        config.setString("pipeline.generic-types", "false");
        var env = StreamExecutionEnvironment.createRemoteEnvironment(url.getHost(), url.getPort(), config);
        env.setParallelism(parallelism);
        FlinkBench.build(env, workload, n, FlinkBench.Variation.NONE);
        JobExecutionResult result = env.execute(workload);
        System.out.printf("{\"workload\":\"%s\",\"records\":%d,\"parallelism\":%d,"
                        + "\"seconds\":%.3f,\"rows\":%d,\"checksum\":%d}%n",
                workload, n, parallelism, result.getNetRuntime() / 1000.0,
                result.<Long>getAccumulatorResult("rows"), result.<Long>getAccumulatorResult("sum"));
    }
}
