package chainring;

import chainring.WorkerSource.PendingSplit;
import chainring.WorkerSource.Split;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceEvent;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.util.function.ThrowingRunnable;

/** Drives a chain that starts with a source. */
final class WorkerReader implements SourceReader<byte[], Split> {
    private final int index;
    private final Worker worker;
    private final SourceReaderContext context;
    private volatile CompletableFuture<Void> available = new CompletableFuture<>();
    private boolean started;

    // Only for the thread that takes the worker's notices.
    private List<PendingSplit> found = new ArrayList<>();
    private boolean hasDiscovered;

    WorkerReader(int index, Worker worker, SourceReaderContext context) {
        this.index = index;
        this.worker = worker;
        this.context = context;
    }

    @Override
    public void start() {
        unchecked(() -> worker.open(this::onNotice));
        started = true;
    }

    @Override
    public InputStatus pollNext(ReaderOutput<byte[]> unused) throws IOException {
        // Reset it before the request, since a Wake notice may arrive ahead of the reply.
        if (available.isDone()) {
            available = new CompletableFuture<>();
        }
        return switch (worker.call(ToWorker.TICK)) {
            case MORE -> InputStatus.MORE_AVAILABLE;
            case WAIT -> InputStatus.NOTHING_AVAILABLE;
            case ENDED -> InputStatus.END_OF_INPUT;
        };
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
        return available;
    }

    /** Splits that are added before {@code start} come from a checkpoint. */
    @Override
    public void addSplits(List<Split> splits) {
        splits.forEach(split -> tell(started ? ToWorker.addSplit(split.bytes()) : ToWorker.restoreItem(index, split.bytes())));
    }

    @Override
    public void notifyNoMoreSplits() {
        tell(ToWorker.NO_MORE_SPLITS);
    }

    @Override
    public void handleSourceEvents(SourceEvent event) {
        if (event instanceof WorkerEnumerator.Discover from) {
            tell(ToWorker.discover(index, from.discoveryState()));
        } else if (event instanceof WorkerEnumerator.ReaderStatus status) {
            tell(ToWorker.siblingStatus(status.subtask(), status.body()));
        } else if (event instanceof WorkerEnumerator.Probe probe) {
            tell(ToWorker.probe(probe.number()));
        } else {
            tell(ToWorker.BEGIN);
        }
    }

    @Override
    public List<Split> snapshotState(long checkpoint) {
        List<Split> splits = new ArrayList<>();
        unchecked(() -> worker.call(ToWorker.snapshot(index, checkpoint, ToWorker.Purpose.CHECKPOINT), part -> {
            if (part instanceof FromWorker.Item item) {
                splits.add(new Split(item.bytes()));
            }
        }));
        return splits;
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) throws IOException {
        worker.commit(checkpoint);
    }

    @Override
    public void close() throws IOException {
        worker.close();
    }

    private void onNotice(FromWorker notice) {
        if (notice instanceof FromWorker.FoundSplit split) {
            found.add(new PendingSplit(split.subtask(), split.split()));
        } else if (notice instanceof FromWorker.Discovered round) {
            tellEnumerator(new WorkerEnumerator.Discovered(found, round.state(), round.isLast()));
            found = new ArrayList<>();
            hasDiscovered = true;
        } else if (notice instanceof FromWorker.Status status) {
            tellEnumerator(new WorkerEnumerator.ReaderStatus(context.getIndexOfSubtask(), status.bytes()));
        } else if (notice instanceof FromWorker.AskProbe) {
            tellEnumerator(new WorkerEnumerator.ProbeRequest());
        } else if (notice instanceof FromWorker.Fail failure) {
            boolean starting = !hasDiscovered;
            worker.post(() -> worker.fail(failure, starting));
        } else {
            available.complete(null);
        }
    }

    private void tellEnumerator(SourceEvent event) {
        worker.post(() -> context.sendSourceEventToCoordinator(event));
    }

    private void tell(ToWorker statement) {
        unchecked(() -> worker.send(statement));
        available.complete(null);
    }

    private static void unchecked(ThrowingRunnable<IOException> action) {
        try {
            action.run();
        } catch (IOException error) {
            throw new UncheckedIOException(error.getMessage(), error);
        }
    }
}
