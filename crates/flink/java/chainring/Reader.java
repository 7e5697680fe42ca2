package chainring;

import chainring.Frame.Kind;
import chainring.WorkerSource.Dealt;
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
final class Reader implements SourceReader<byte[], Split> {
    private final int index;
    private final Worker worker;
    private final SourceReaderContext context;
    private volatile CompletableFuture<Void> available = new CompletableFuture<>();
    private boolean started;

    // Only for the thread that takes the worker's notices.
    private List<Dealt> found = new ArrayList<>();
    private boolean hasLooked;

    Reader(int index, Worker worker, SourceReaderContext context) {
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
        // Before the request, as a wake may overtake its answer.
        if (available.isDone()) {
            available = new CompletableFuture<>();
        }
        return switch (worker.call(new Frame(Kind.TICK))) {
            case MORE -> InputStatus.MORE_AVAILABLE;
            case WAIT -> InputStatus.NOTHING_AVAILABLE;
            case ENDED -> InputStatus.END_OF_INPUT;
        };
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
        return available;
    }

    /** Those that come before the start are from a checkpoint. */
    @Override
    public void addSplits(List<Split> splits) {
        splits.forEach(split -> tell(new Frame(started ? Kind.SPLIT : Kind.ITEM, index, split.bytes())));
    }

    @Override
    public void notifyNoMoreSplits() {
        tell(new Frame(Kind.LAST_SPLIT));
    }

    @Override
    public void handleSourceEvents(SourceEvent event) {
        if (event instanceof Dealer.Discover from) {
            tell(new Frame(Kind.DISCOVER, index, from.seen()));
        } else if (event instanceof Dealer.Standing standing) {
            tell(new Frame(Kind.STANDING, standing.subtask(), standing.body()));
        } else if (event instanceof Dealer.Probe probe) {
            tell(new Frame(Kind.PROBE, probe.number()));
        } else {
            tell(new Frame(Kind.BEGIN));
        }
    }

    @Override
    public List<Split> snapshotState(long checkpoint) {
        List<Split> splits = new ArrayList<>();
        unchecked(() -> worker.call(new Frame(Kind.SNAPSHOT, index, checkpoint, new byte[0]), part -> {
            if (part.kind() == Kind.ITEM) {
                splits.add(new Split(part.body()));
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

    private void onNotice(Frame notice) {
        switch (notice.kind()) {
            case SPLIT -> found.add(new Dealt(notice.subject(), notice.body()));
            case FOUND -> {
                var look = new Dealer.Found(found, notice.body(), notice.number() == 1);
                found = new ArrayList<>();
                hasLooked = true;
                worker.post(() -> context.sendSourceEventToCoordinator(look));
            }
            case STANDING -> {
                var standing = new Dealer.Standing(context.getIndexOfSubtask(), notice.body());
                worker.post(() -> context.sendSourceEventToCoordinator(standing));
            }
            case PROBE -> worker.post(() -> context.sendSourceEventToCoordinator(new Dealer.ProbeRequest()));
            case FAIL -> {
                boolean starting = !hasLooked;
                worker.post(() -> worker.fail(notice, starting));
            }
            default -> available.complete(null);
        }
    }

    private void tell(Frame frame) {
        unchecked(() -> worker.send(frame));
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
