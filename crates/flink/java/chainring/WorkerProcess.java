package chainring;

import java.io.*;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.TimeUnit;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.util.IOUtils;

/**
 * The job's binary, running. It is reached over two Unix sockets, so that what it prints goes to the
 * TaskManager's output and harms nothing.
 */
final class WorkerProcess implements Closeable {
    private static final int BUFFER_BYTES = 1 << 17, STDERR_TAIL_LINES = 10, GRACE_SECONDS = 3;

    private final CloseableRegistry resources = new CloseableRegistry();
    private final Deque<String> stderrTail = new ArrayDeque<>();
    private volatile Process process;
    private Thread errorCopier;

    DataOutputStream requests;
    DataInputStream replies;
    DataInputStream notices;

    /** Returns once the binary's {@code main} has reached {@code execute}. */
    void start(String[] temporary) throws IOException {
        // Not under `temporary`, as the path of a socket must be short. Only its owner can enter it.
        Path folder = Files.createTempDirectory("chainring-"), socket = folder.resolve("socket");
        // The arguments go in a file, as they may hold passwords and any user can read a command line.
        Path arguments = folder.resolve("arguments");
        try (var binary = new Binary(); var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
            resources.registerCloseable(server);
            Files.write(arguments, Job.JSON.writeValueAsBytes(Job.CURRENT.arguments()));
            server.bind(UnixDomainSocketAddress.of(socket));
            Process started = spawn(binary.unpack(Path.of(temporary[0])), socket, temporary);
            process = started;
            // A worker ends by itself when its sockets close. This is for one that is frozen.
            resources.registerCloseable(() -> started.onExit()
                    .orTimeout(GRACE_SECONDS, TimeUnit.SECONDS)
                    .exceptionally(late -> started.destroyForcibly()));
            started.getOutputStream().close();
            errorCopier = daemon("errors", this::copyErrors);
            started.onExit().thenRun(() -> IOUtils.closeQuietly(server));

            SocketChannel commands = accept(server);
            requests = new DataOutputStream(new BufferedOutputStream(Channels.newOutputStream(commands), BUFFER_BYTES));
            replies = reader(commands);
            notices = reader(accept(server));
        } finally {
            Files.deleteIfExists(socket);
            Files.deleteIfExists(arguments);
            Files.delete(folder);
        }
    }

    private static Process spawn(Path binary, Path socket, String[] temporary) throws IOException {
        var builder = new ProcessBuilder(binary.toString()).redirectOutput(ProcessBuilder.Redirect.INHERIT);
        builder.environment().put("CHAINRING_FLINK_SOCKET", socket.toString());
        File ofClient = new File(Job.CURRENT.directory());
        File directory = ofClient.isDirectory() ? ofClient : new File("").getAbsoluteFile();
        var spill = SpillFolders.choose(temporary, directory.toPath());
        builder.environment().put("CHAINRING_FLINK_SPILL", spill.setting());
        Process started = builder.directory(directory).start();
        started.onExit().thenRun(spill::remove);
        return started;
    }

    private SocketChannel accept(ServerSocketChannel server) throws IOException {
        SocketChannel channel = server.accept();
        resources.registerCloseable(channel);
        return channel;
    }

    static DataInputStream reader(SocketChannel channel) {
        return new DataInputStream(new BufferedInputStream(Channels.newInputStream(channel), BUFFER_BYTES));
    }

    Thread daemon(String job, Runnable body) {
        var thread = new Thread(body, "chainring worker " + process.pid() + " " + job);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    private void copyErrors() {
        try (BufferedReader errors = process.errorReader(StandardCharsets.UTF_8)) {
            for (String line; (line = errors.readLine()) != null; ) {
                System.err.println(line);
                synchronized (stderrTail) {
                    stderrTail.addLast(line);
                    if (stderrTail.size() > STDERR_TAIL_LINES) {
                        stderrTail.removeFirst();
                    }
                }
            }
        } catch (IOException killed) {
            // Killing a process closes its streams.
        }
    }

    /** Why the connection broke: the exit status and the end of stderr, if the process has ended. */
    IOException explain(IOException broken) {
        if (errorCopier == null || resources.isClosed() || !awaitExit()) {
            return broken;
        }
        try {
            errorCopier.join(TimeUnit.SECONDS.toMillis(1));
        } catch (InterruptedException cancelled) {
            Thread.currentThread().interrupt();
        }
        int status = process.exitValue();
        String how = status > 128 ? "was killed by signal " + (status - 128) : "exited with status " + status;
        String when = notices == null ? " before it reached `execute`" : "";
        synchronized (stderrTail) {
            String tail = stderrTail.isEmpty() ? "" : "; it last said:\n" + String.join("\n", stderrTail);
            return new IOException("the chainring worker " + how + when + tail);
        }
    }

    /** Whether it ended by its own choice, and not by a signal. */
    boolean exitedByItself() {
        return process != null && !process.isAlive() && process.exitValue() <= 128;
    }

    boolean wasKilled() {
        return process != null && !process.isAlive() && !exitedByItself();
    }

    /** Waits a short while, and says whether the process has ended. */
    boolean awaitExit() {
        try {
            return process == null || process.waitFor(GRACE_SECONDS, TimeUnit.SECONDS);
        } catch (InterruptedException cancelled) {
            Thread.currentThread().interrupt();
            return false;
        }
    }

    /** From any thread. It frees a task thread that waits for a reply. */
    @Override
    public void close() {
        IOUtils.closeQuietly(resources);
    }
}
