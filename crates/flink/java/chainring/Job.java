package chainring;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** The job in this jar, as {@code description.rs} writes it. */
record Job(
        String name,
        String flinkVersion,
        String architecture,
        String directory,
        List<String> arguments,
        Map<String, String> settings,
        Map<String, String> flinkConfig,
        String savepoint,
        String origin,
        String originIdentity,
        boolean hasState,
        List<Operator> operators) {

    record Operator(
            int index,
            String name,
            String uid,
            String state,
            boolean keyed,
            int parallelism,
            int maxParallelism,
            String slotSharingGroup,
            boolean startsChain,
            List<Edge> inputs) {}

    record Edge(int index, int from, int input, String strategy) {}

    static final ObjectMapper JSON = new ObjectMapper();

    /** Flink gives each job a class loader of its own, so this is one for each job. */
    static final Job CURRENT = read();

    /** A file of this jar, or null. */
    static InputStream resource(String name) {
        return Job.class.getResourceAsStream(name);
    }

    private static Job read() {
        try (InputStream json = resource("job.json")) {
            return JSON.readValue(json, Job.class);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** The ids of the operators with state, one a line. They tell this job from others. */
    String stateIds() {
        return operators.stream().filter(it -> it.state != null).map(Operator::uid).sorted().collect(Collectors.joining("\n"));
    }

    Operator operator(int index) {
        return operators.stream().filter(it -> it.index == index).findFirst().orElseThrow();
    }
}
