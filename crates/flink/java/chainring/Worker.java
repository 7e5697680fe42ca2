package chainring;

import chainring.Frame.Kind;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.api.common.operators.MailboxExecutor;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.StreamOperatorParameters;
import org.apache.flink.streaming.runtime.tasks.StreamTask;
import org.apache.flink.util.function.ThrowingConsumer;
import org.apache.flink.util.function.ThrowingRunnable;

/** A task's conversation with the process that runs its chain. Only the task's thread speaks. */
final class Worker {
    /** What a worker says when it has answered a request. */
    enum Next { MORE, WAIT, ENDED }

    private record Assignment(
            Job job, String jobId, int subtask, int parallelism, Set<Integer> members,
            Map<Integer, Integer> inputs, Map<Integer, Integer> outputs, long clock, boolean hasOwnCheckpoint) {}

    private enum Phase { NEW, LISTENING, ANSWERING, CLOSED }

    private static final int LASTING = 1;
    private static final Map<StreamTask<?, ?>, Worker> BY_TASK = new ConcurrentHashMap<>();

    final Network network;
    final Progress progress;
    private final StreamTask<?, ?> task;
    private final Environment env;
    private final Startup startup;
    private final WorkerProcess process = new WorkerProcess();
    private final Figures figures;
    private final AtomicBoolean showingWatermarks = new AtomicBoolean();
    private volatile Phase phase = Phase.NEW;
    private MailboxExecutor mailbox;
    private Thread listener;

    private Worker(StreamTask<?, ?> task) {
        this.task = task;
        env = task.getEnvironment();
        network = new Network(task);
        progress = new Progress(env);
        figures = new Figures(env);
        try {
            startup = new Startup(env);
            // A cancel closes this, and so does the end of a task whose operators were never opened.
            task.getCancelables().registerCloseable(() -> {
                BY_TASK.remove(task);
                process.close();
            });
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Flink makes all operators of a task before it initialises any. */
    static Worker join(int index, AbstractStreamOperator<byte[]> operator, StreamOperatorParameters<byte[]> parameters) {
        Worker worker = BY_TASK.computeIfAbsent(parameters.getContainingTask(), Worker::new);
        worker.figures.add(index, operator, parameters.getOutput());
        if (parameters.getStreamConfig().isChainStart()) {
            worker.mailbox = parameters.getMailboxExecutor();
        }
        return worker;
    }

    /** A failure that no restart would mend. */
    static RuntimeException hopeless(String message) {
        return new SuppressRestartsException(new IOException(message));
    }

    /** Restores and opens the chain. From now on, another thread gives the head its notices. */
    void open(Consumer<Frame> notices) throws IOException {
        progress.opening();
        if (env.getTaskStateManager().getRestoreCheckpointId().isEmpty()) {
            for (int member : figures.members()) {
                sendPackagedState(member);
            }
        }
        call(new Frame(Kind.OPEN));
        listener = process.daemon("notices", () -> listen(notices));
    }

    /** State from a savepoint of the embedded host is in the jar, as frames. */
    private void sendPackagedState(int member) throws IOException {
        TaskInfo info = env.getTaskInfo();
        try (InputStream frames = Job.resource("state/" + member + "-" + info.getIndexOfThisSubtask())) {
            if (frames == null) {
                return;
            }
            int planned = Job.CURRENT.operator(member).parallelism();
            if (info.getNumberOfParallelSubtasks() != planned) {
                throw hopeless("the job's state was dealt to " + planned + " subtasks, but Flink runs "
                        + info.getNumberOfParallelSubtasks() + "; it can be rescaled after its first checkpoint");
            }
            speak(() -> frames.transferTo(process.requests));
        }
    }

    /** Sends what needs no answer. It may wait in a buffer until the next request. */
    void send(Frame frame) throws IOException {
        speak(() -> frame.write(process.requests));
    }

    Next call(Frame request) throws IOException {
        return call(request, reply -> network.send(reply.subject(), (int) reply.number(), reply.body()));
    }

    /** Sends a request, and hands on the replies until the last. */
    <E extends Exception> Next call(Frame request, ThrowingConsumer<Frame, E> replies) throws IOException, E {
        send(request);
        speak(() -> process.requests.flush());
        phase = Phase.ANSWERING;
        while (true) {
            Frame reply = nextReply();
            switch (reply.kind()) {
                case DONE -> {
                    phase = Phase.LISTENING;
                    network.flush();
                    return Next.values()[(int) reply.number()];
                }
                case FAIL -> fail(reply, request.kind() == Kind.OPEN);
                default -> replies.accept(reply);
            }
        }
    }

    void commit(long checkpoint) throws IOException {
        startup.checkpointComplete();
        progress.committing(checkpoint);
        call(new Frame(Kind.COMMIT, checkpoint));
        progress.committed(checkpoint);
    }

    /** As in the embedded host, a job is not restarted if it cannot even start, or if that would not help. */
    void fail(Frame failure, boolean starting) throws IOException {
        String message = new String(failure.body(), StandardCharsets.UTF_8);
        if (failure.number() == LASTING || starting && startup.isErrorFinal()) {
            throw hopeless(message);
        }
        throw new IOException(message);
    }

    /** Has the task's thread do something between two inputs. From any thread. */
    void post(ThrowingRunnable<Exception> action) {
        try {
            mailbox.execute(action, "chainring worker");
        } catch (RejectedExecutionException ending) {
            // The task takes no more mail, and has no more use for it.
        }
    }

    /** Lets the chain close its operators, unless the task has failed or is being cancelled. */
    void close() throws IOException {
        try {
            if (phase == Phase.LISTENING && listener != null && !task.isCanceled() && !task.isFailing()) {
                call(new Frame(Kind.CLOSE), last -> figures.show(last.body()));
            }
        } finally {
            if (phase != Phase.CLOSED) {
                phase = Phase.CLOSED;
                process.close();
                process.awaitExit();
            }
        }
    }

    private void speak(ThrowingRunnable<IOException> words) throws IOException {
        if (phase == Phase.NEW) {
            start();
        }
        try {
            words.run();
        } catch (IOException broken) {
            throw process.explain(broken);
        }
    }

    private Frame nextReply() throws IOException {
        try {
            return Frame.read(process.replies);
        } catch (IOException broken) {
            throw process.explain(broken);
        }
    }

    private void start() throws IOException {
        try {
            process.start(Path.of(env.getTaskManagerInfo().getTmpDirectories()[0]));
        } catch (IOException broken) {
            IOException explained = process.explain(broken);
            if (process.gaveUp() && startup.isErrorFinal()) {
                throw hopeless(explained.getMessage());
            }
            throw explained;
        }
        phase = Phase.LISTENING;
        TaskInfo info = env.getTaskInfo();
        var assignment = new Assignment(Job.CURRENT, env.getJobID().toHexString(), info.getIndexOfThisSubtask(),
                info.getNumberOfParallelSubtasks(), figures.members(), network.inputWidths(), network.outputWidths(),
                JobClock.ask(env), startup.hasOwnCheckpoint());
        send(new Frame(Kind.ASSIGN, 0, Job.JSON.writeValueAsBytes(assignment)));
        speak(() -> process.requests.flush());
    }

    private void listen(Consumer<Frame> head) {
        try {
            while (true) {
                Frame notice = Frame.read(process.notices);
                switch (notice.kind()) {
                    case FIGURES -> showFigures(notice.body());
                    case CLOCK -> post(() -> send(new Frame(Kind.CLOCK, JobClock.ask(env))));
                    default -> head.accept(notice);
                }
            }
        } catch (IOException broken) {
            // A worker that dies between two requests must fail its task too.
            if (phase != Phase.CLOSED) {
                post(() -> {
                    throw process.explain(broken);
                });
            }
        }
    }

    private void showFigures(byte[] json) throws IOException {
        figures.show(json);
        if (showingWatermarks.compareAndSet(false, true)) {
            post(() -> {
                showingWatermarks.set(false);
                figures.showWatermarks();
            });
        }
    }
}
