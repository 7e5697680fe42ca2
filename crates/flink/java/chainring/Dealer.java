package chainring;

import chainring.WorkerSource.Books;
import chainring.WorkerSource.Dealt;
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
 * A source's enumerator on the JobManager, which runs no Rust. The worker of subtask 0 looks for
 * splits, and reports them together with its new state, so a checkpoint has both or neither.
 */
final class Dealer implements SplitEnumerator<Split, Books> {
    /** Asks subtask 0 to look for splits from this state on. */
    record Discover(byte[] seen) implements SourceEvent {}

    /** The outcome of one look. */
    record Found(List<Dealt> splits, byte[] seen, boolean last) implements SourceEvent {}

    /** A reader has its first splits. It reads nothing before. */
    record Begin() implements SourceEvent {}

    /** What a subtask tells its siblings. All hear these in one order, and in order with their splits. */
    record Standing(int subtask, byte[] body) implements SourceEvent {}

    /** Only ever sent on request, since Flink fails a job if an event finds that its task has ended. */
    record Probe(long number) implements SourceEvent {}

    record ProbeRequest() implements SourceEvent {}

    private final SplitEnumeratorContext<Split> context;
    private final List<Dealt> waiting;
    private final Set<Integer> begun = new HashSet<>();
    /** The latest of each subtask, the oldest first, for a reader that begins later. */
    private final Map<Integer, Standing> standings = new LinkedHashMap<>();
    private byte[] seen;
    private boolean complete;
    private boolean hasLooked;

    Dealer(SplitEnumeratorContext<Split> context, Books books) {
        this.context = context;
        waiting = new ArrayList<>(books.waiting());
        seen = books.seen();
        // Whether it is complete is asked again, as a bounded source may have become an endless one.
    }

    @Override
    public void addReader(int subtask) {
        begun.remove(subtask);
        standings.remove(subtask);
        if (subtask == 0 && !complete) {
            context.sendEventToSourceReader(0, new Discover(seen));
        }
        if (hasLooked) {
            serve(subtask);
        }
    }

    @Override
    public void handleSourceEvent(int subtask, SourceEvent event) {
        if (event instanceof Standing standing) {
            relay(standing);
        } else if (event instanceof Found found) {
            deal(found);
        } else if (context.registeredReaders().containsKey(subtask)) {
            context.sendEventToSourceReader(subtask, new Probe(JobClock.now()));
        }
    }

    private void deal(Found found) {
        waiting.addAll(found.splits);
        seen = found.seen;
        complete = found.last;
        hasLooked = true;
        context.registeredReaders().keySet().forEach(this::serve);
    }

    /** Once there are no more splits, standings do not matter, and a reader may have ended. */
    private void relay(Standing standing) {
        standings.remove(standing.subtask);
        standings.put(standing.subtask, standing);
        if (!complete) {
            context.registeredReaders().keySet().stream()
                    .filter(begun::contains)
                    .forEach(subtask -> context.sendEventToSourceReader(subtask, standing));
        }
    }

    private void serve(int subtask) {
        List<Split> share = new ArrayList<>();
        waiting.removeIf(dealt -> dealt.subtask() % context.currentParallelism() == subtask
                && share.add(new Split(dealt.split())));
        if (!share.isEmpty()) {
            context.assignSplits(new SplitsAssignment<>(Map.of(subtask, share)));
        }
        if (complete) {
            context.signalNoMoreSplits(subtask);
        }
        if (begun.add(subtask)) {
            standings.values().forEach(standing -> context.sendEventToSourceReader(subtask, standing));
            context.sendEventToSourceReader(subtask, new Begin());
        }
    }

    @Override
    public void addSplitsBack(List<Split> splits, int subtask) {
        splits.forEach(split -> waiting.add(new Dealt(subtask, split.bytes())));
    }

    @Override
    public Books snapshotState(long checkpoint) {
        return new Books(seen, complete, List.copyOf(waiting));
    }

    @Override
    public void handleSplitRequest(int subtask, String host) {}

    @Override
    public void start() {}

    @Override
    public void close() {}
}
