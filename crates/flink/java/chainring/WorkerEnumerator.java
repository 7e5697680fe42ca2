package chainring;

import chainring.WorkerSource.EnumeratorState;
import chainring.WorkerSource.PendingSplit;
import chainring.WorkerSource.Split;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.connector.source.SourceEvent;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.connector.source.SplitsAssignment;

/**
 * A source's enumerator on the JobManager, which runs no Rust. The worker of subtask 0 discovers
 * splits, and reports them together with the new discovery state, so a checkpoint has both or neither.
 */
final class WorkerEnumerator implements SplitEnumerator<Split, EnumeratorState> {
    /** Asks subtask 0 to discover splits, starting from this state. */
    record Discover(byte[] discoveryState) implements SourceEvent {}

    /** The outcome of one round of discovery. */
    record Discovered(List<PendingSplit> splits, byte[] discoveryState, boolean last) implements SourceEvent {}

    /** A reader has its first splits. It reads nothing before. */
    record Begin() implements SourceEvent {}

    /** What a reader tells the source's other readers. All get these in one order, and in order with their splits. */
    record ReaderStatus(int subtask, byte[] body) implements SourceEvent {}

    /** Only ever sent on request, since Flink fails a job if an event finds that its task has ended. */
    record Probe(long number) implements SourceEvent {}

    record ProbeRequest() implements SourceEvent {}

    private final SplitEnumeratorContext<Split> context;
    private final List<PendingSplit> waiting;
    private final Set<Integer> begun = new HashSet<>();
    /** Each subtask's latest status, oldest first, to replay to a reader that begins later. */
    private final Map<Integer, ReaderStatus> statuses = new LinkedHashMap<>();
    private byte[] discoveryState;
    private boolean complete;
    private boolean hasDiscovered;

    WorkerEnumerator(SplitEnumeratorContext<Split> context, EnumeratorState state) {
        this.context = context;
        waiting = new ArrayList<>(state.waiting());
        discoveryState = state.discoveryState();
        // `complete` is not restored, as a bounded source may have become an endless one.
    }

    @Override
    public void addReader(int subtask) {
        begun.remove(subtask);
        statuses.remove(subtask);
        if (subtask == 0 && !complete) {
            context.sendEventToSourceReader(0, new Discover(discoveryState));
        }
        if (hasDiscovered) {
            assignTo(subtask);
        }
    }

    @Override
    public void handleSourceEvent(int subtask, SourceEvent event) {
        if (event instanceof ReaderStatus status) {
            relay(status);
        } else if (event instanceof Discovered found) {
            onDiscovered(found);
        } else if (context.registeredReaders().containsKey(subtask)) {
            context.sendEventToSourceReader(subtask, new Probe(JobClock.now()));
        }
    }

    private void onDiscovered(Discovered found) {
        waiting.addAll(found.splits);
        discoveryState = found.discoveryState;
        complete = found.last;
        hasDiscovered = true;
        context.registeredReaders().keySet().forEach(this::assignTo);
    }

    /** Once there are no more splits, statuses do not matter, and a reader may have ended. */
    private void relay(ReaderStatus status) {
        statuses.remove(status.subtask);
        statuses.put(status.subtask, status);
        if (!complete) {
            context.registeredReaders().keySet().stream()
                    .filter(begun::contains)
                    .forEach(subtask -> context.sendEventToSourceReader(subtask, status));
        }
    }

    private void assignTo(int subtask) {
        List<Split> share = new ArrayList<>();
        waiting.removeIf(pending -> pending.subtask() % context.currentParallelism() == subtask
                && share.add(new Split(pending.split())));
        if (!share.isEmpty()) {
            context.assignSplits(new SplitsAssignment<>(Map.of(subtask, share)));
        }
        if (complete) {
            context.signalNoMoreSplits(subtask);
        }
        if (begun.add(subtask)) {
            statuses.values().forEach(status -> context.sendEventToSourceReader(subtask, status));
            context.sendEventToSourceReader(subtask, new Begin());
        }
    }

    @Override
    public void addSplitsBack(List<Split> splits, int subtask) {
        splits.forEach(split -> waiting.add(new PendingSplit(subtask, split.bytes())));
    }

    @Override
    public EnumeratorState snapshotState(long checkpoint) {
        return new EnumeratorState(discoveryState, complete, List.copyOf(waiting));
    }

    @Override
    public void handleSplitRequest(int subtask, String host) {}

    @Override
    public void start() {}

    @Override
    public void close() {}
}
