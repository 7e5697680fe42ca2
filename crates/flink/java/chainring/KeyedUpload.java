package chainring;

import java.io.DataInputStream;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RunnableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.runtime.state.*;
import org.apache.flink.util.IOUtils;

/**
 * The asynchronous part of a snapshot: it stores an operator's keyed state as that comes from
 * {@code worker/upload.rs}, over a socket of its own. If it fails or is cancelled, it deletes what it has stored.
 */
final class KeyedUpload {
    /** How the parts that the worker sends are stored. */
    interface Format {
        /** The ids of the files that the worker need not send, or null to have it send blocks. */
        Collection<Long> storedFiles();

        void write(FromWorker part, KeyedUpload upload) throws IOException;

        /** Null if there was no part. */
        KeyedStateHandle finish(KeyedUpload upload) throws IOException;
    }

    private record Order(String socket, Collection<Long> stored) {}

    /** How long a failing task may take to cancel its snapshots. */
    private static final int CANCEL_SECONDS = 30;

    private final Worker worker;
    private final CheckpointStreamFactory streams;
    private final Format format;
    /** The socket, and the stream that is being written. */
    private final CloseableRegistry resources = new CloseableRegistry();
    private final CountDownLatch ended = new CountDownLatch(1);
    private final List<StreamStateHandle> written = new ArrayList<>();

    KeyedUpload(Worker worker, CheckpointStreamFactory streams, Format format) {
        this.worker = worker;
        this.streams = streams;
        this.format = format;
    }

    /** Call on the task's thread, once the worker has taken the snapshot. Flink runs or cancels the result. */
    RunnableFuture<SnapshotResult<KeyedStateHandle>> start(int operator) throws IOException {
        DataInputStream parts = connect(operator);
        return new FutureTask<>(() -> SnapshotResult.of(store(parts))) {
            @Override
            protected void set(SnapshotResult<KeyedStateHandle> result) {
                super.set(result);
                if (isCancelled()) {
                    discard();
                }
            }

            @Override
            protected void setException(Throwable error) {
                discard();
                super.setException(error);
            }

            @Override
            protected void done() {
                IOUtils.closeQuietly(resources);
                ended.countDown();
            }
        };
    }

    private DataInputStream connect(int operator) throws IOException {
        // Only its owner can enter it.
        Path folder = Files.createTempDirectory("chainring-"), socket = folder.resolve("socket");
        try (var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
            server.bind(UnixDomainSocketAddress.of(socket));
            worker.call(ToWorker.upload(operator, Job.JSON.writeValueAsBytes(new Order(socket.toString(), format.storedFiles()))));
            var channel = server.accept();
            resources.registerCloseable(channel);
            return WorkerProcess.reader(channel);
        } finally {
            Files.deleteIfExists(socket);
            Files.delete(folder);
        }
    }

    private KeyedStateHandle store(DataInputStream parts) throws IOException, InterruptedException {
        try {
            for (FromWorker part; !((part = next(parts)) instanceof FromWorker.Done); ) {
                if (part instanceof FromWorker.Fail failure) {
                    worker.fail(failure, false);
                }
                format.write(part, this);
            }
            return format.finish(this);
        } catch (SuppressRestartsException permanent) {
            worker.failTask(permanent);
            awaitCancel();
            throw permanent;
        }
    }

    private FromWorker next(DataInputStream parts) throws IOException, InterruptedException {
        try {
            return FromWorker.read(parts);
        } catch (IOException broken) {
            // The worker has ended, which fails its task.
            awaitCancel();
            throw broken;
        }
    }

    /** A declined checkpoint would reach the JobManager first, which would restart the job and hide the cause. */
    private void awaitCancel() throws InterruptedException {
        ended.await(CANCEL_SECONDS, TimeUnit.SECONDS);
    }

    CheckpointStateOutputStream create(CheckpointedStateScope scope) throws IOException {
        var stream = streams.createCheckpointStateOutputStream(scope);
        resources.registerCloseable(stream);
        return stream;
    }

    StreamStateHandle finish(CheckpointStateOutputStream stream) throws IOException {
        if (!resources.unregisterCloseable(stream)) {
            throw new IOException("the snapshot was cancelled");
        }
        try (stream) {
            StreamStateHandle handle = stream.closeAndGetHandle();
            written.add(handle);
            return handle;
        }
    }

    private void discard() {
        // A cancel interrupts this thread, which would make some file systems give up.
        Thread.interrupted();
        written.forEach(StateUtil::discardStateObjectQuietly);
    }
}
