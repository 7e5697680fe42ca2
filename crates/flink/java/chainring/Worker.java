package chainring;

import chainring.FromWorker.Next;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.api.common.operators.MailboxExecutor;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.StreamOperatorParameters;
import org.apache.flink.streaming.runtime.tasks.StreamTask;
import org.apache.flink.util.function.ThrowingConsumer;
import org.apache.flink.util.function.ThrowingRunnable;

/** A task's connection to the process that runs its chain. Only the task's thread sends. */
final class Worker {
    private record Assignment(
            Job job, String jobId, int subtask, int parallelism, Set<Integer> members,
            Map<Integer, Integer> inputs, Map<Integer, Integer> outputs, long clock, boolean hasOwnCheckpoint,
            int slots, long offHeapBytes) {}

    private enum Phase { NEW, LISTENING, ANSWERING, CLOSED }

    private static final Map<StreamTask<?, ?>, Worker> BY_TASK = new ConcurrentHashMap<>();

    final Network network;
    final SubmissionTracker submission;
    private final StreamTask<?, ?> task;
    private final Environment env;
    private final StartupFailurePolicy startup;
    private final WorkerProcess process = new WorkerProcess();
    private final WorkerMetrics metrics;
    private final AtomicBoolean showingWatermarks = new AtomicBoolean();
    private volatile Phase phase = Phase.NEW;
    private MailboxExecutor mailbox;
    private Thread listener;

    private Worker(StreamTask<?, ?> task) {
        this.task = task;
        env = task.getEnvironment();
        network = new Network(task);
        submission = new SubmissionTracker(env);
        metrics = new WorkerMetrics(env);
        try {
            startup = new StartupFailurePolicy(env);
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
        worker.metrics.add(index, operator, parameters.getOutput());
        if (parameters.getStreamConfig().isChainStart()) {
            worker.mailbox = parameters.getMailboxExecutor();
        }
        return worker;
    }

    /** Fails the job without a restart, since none would help. */
    static RuntimeException unrecoverable(String message) {
        return new SuppressRestartsException(new IOException(message));
    }

    /** Restores and opens the chain. From now on, another thread passes notices to the head operator. */
    void open(Consumer<FromWorker> notices) throws IOException {
        submission.opening();
        if (env.getTaskStateManager().getRestoreCheckpointId().isEmpty()) {
            for (int member : metrics.members()) {
                sendPackagedState(member);
            }
        }
        call(ToWorker.OPEN);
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
                throw unrecoverable("the job's state was dealt to " + planned + " subtasks, but Flink runs "
                        + info.getNumberOfParallelSubtasks() + "; it can be rescaled after its first checkpoint");
            }
            write(() -> frames.transferTo(process.requests));
        }
    }

    /** Sends a statement. It may wait in a buffer until the next request. */
    void send(ToWorker message) throws IOException {
        write(() -> message.write(process.requests));
    }

    /** Sends a request whose only replies are output batches, and emits those. */
    Next call(ToWorker request) throws IOException {
        return call(request, reply -> {
            var output = (FromWorker.Output) reply;
            network.send(output.edge(), output.channel(), output.batch());
        });
    }

    /** Sends a request, and passes each reply before {@code Done} to {@code replies}. */
    <E extends Exception> Next call(ToWorker request, ThrowingConsumer<FromWorker, E> replies) throws IOException, E {
        send(request);
        write(() -> process.requests.flush());
        phase = Phase.ANSWERING;
        while (true) {
            FromWorker reply = nextReply();
            if (reply instanceof FromWorker.Done done) {
                phase = Phase.LISTENING;
                network.flush();
                return done.next();
            } else if (reply instanceof FromWorker.Fail failure) {
                fail(failure, request == ToWorker.OPEN);
            } else {
                replies.accept(reply);
            }
        }
    }

    void commit(long checkpoint) throws IOException {
        startup.checkpointComplete();
        submission.committing(checkpoint);
        call(ToWorker.commit(checkpoint));
        submission.committed(checkpoint);
    }

    /** As in the embedded host, a job is not restarted if it cannot even start, or if that would not help. */
    void fail(FromWorker.Fail failure, boolean starting) throws IOException {
        if (failure.isPermanent() || starting && startup.isErrorFinal()) {
            throw unrecoverable(failure.message());
        }
        throw new IOException(failure.message());
    }

    /** The same for an error on this side, which is returned unless it ends the job. */
    IOException startupFailure(String what, IOException cause) throws IOException {
        String message = what + ": " + cause.getMessage();
        // A worker that was killed says nothing about the job.
        if (!process.wasKilled() && startup.isErrorFinal()) {
            throw unrecoverable(message);
        }
        return new IOException(message, cause);
    }

    /** From any thread. */
    void failTask(Throwable cause) {
        env.failExternally(cause);
    }

    /** Runs an action in the task's mailbox. Any thread may call this. */
    void post(ThrowingRunnable<Exception> action) {
        try {
            mailbox.execute(action, "chainring worker");
        } catch (RejectedExecutionException ending) {
            // The task is ending, so the action no longer matters.
        }
    }

    /** Lets the chain close its operators, unless the task has failed or is being cancelled. */
    void close() throws IOException {
        try {
            if (phase == Phase.LISTENING && listener != null && !task.isCanceled() && !task.isFailing()) {
                call(ToWorker.CLOSE, last -> metrics.show(((FromWorker.Metrics) last).json()));
            }
        } finally {
            if (phase != Phase.CLOSED) {
                phase = Phase.CLOSED;
                process.close();
                process.awaitExit();
            }
        }
    }

    private void write(ThrowingRunnable<IOException> action) throws IOException {
        if (phase == Phase.NEW) {
            start();
        }
        try {
            action.run();
        } catch (IOException broken) {
            throw process.explain(broken);
        }
    }

    private FromWorker nextReply() throws IOException {
        try {
            return FromWorker.read(process.replies);
        } catch (IOException broken) {
            throw process.explain(broken);
        }
    }

    private void start() throws IOException {
        try {
            process.start(env.getTaskManagerInfo().getTmpDirectories());
        } catch (IOException broken) {
            IOException explained = process.explain(broken);
            if (process.exitedByItself() && startup.isErrorFinal()) {
                throw unrecoverable(explained.getMessage());
            }
            throw explained;
        }
        phase = Phase.LISTENING;
        TaskInfo info = env.getTaskInfo();
        var config = env.getTaskManagerInfo().getConfiguration();
        var assignment = new Assignment(Job.CURRENT, env.getJobID().toHexString(), info.getIndexOfThisSubtask(),
                info.getNumberOfParallelSubtasks(), metrics.members(), network.inputWidths(), network.outputWidths(),
                JobClock.ask(env), startup.hasOwnCheckpoint(), Math.max(1, config.get(TaskManagerOptions.NUM_TASK_SLOTS)),
                config.get(TaskManagerOptions.TASK_OFF_HEAP_MEMORY).getBytes());
        send(ToWorker.assign(Job.JSON.writeValueAsBytes(assignment)));
        write(() -> process.requests.flush());
    }

    private void listen(Consumer<FromWorker> head) {
        try {
            while (true) {
                FromWorker notice = FromWorker.read(process.notices);
                if (notice instanceof FromWorker.Metrics report) {
                    showMetrics(report.json());
                } else if (notice instanceof FromWorker.AskClock) {
                    post(() -> send(ToWorker.clock(JobClock.ask(env))));
                } else {
                    head.accept(notice);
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

    private void showMetrics(byte[] json) throws IOException {
        metrics.show(json);
        if (showingWatermarks.compareAndSet(false, true)) {
            post(() -> {
                showingWatermarks.set(false);
                metrics.showWatermarks();
            });
        }
    }
}
