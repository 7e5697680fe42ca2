package chainring;

import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.RunnableFuture;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.api.common.state.BroadcastState;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.checkpoint.SnapshotType;
import org.apache.flink.runtime.checkpoint.SnapshotType.SharingFilesStrategy;
import org.apache.flink.runtime.state.*;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;

/**
 * One operator's state in Flink's checkpoints, as bytes that only the worker reads: items as list state, what
 * all subtasks share as broadcast state, and keyed state as {@link KeyedFiles} or {@link KeyedBlocks}.
 *
 * <p>The names and the layout here are in users' savepoints, and must never change.
 */
final class WorkerOperatorState {
    private static final int ONLY_KEY = 0;

    private final Job.Operator operator;
    private final Worker worker;
    private final ListState<byte[]> items;
    private final BroadcastState<Integer, byte[]> shared;
    private final SharedFiles files;
    /** By checkpoint: those that may still run. */
    private final Map<Long, Future<?>> uploads = new HashMap<>();

    /** Sends the worker whatever was restored, of which {@code managed} is the managed keyed state. */
    WorkerOperatorState(Job.Operator operator, Worker worker, StateInitializationContext context,
            Iterable<KeyedStateHandle> managed) throws Exception {
        this.operator = operator;
        this.worker = worker;
        var store = context.getOperatorStateStore();
        items = store.getListState(new ListStateDescriptor<>("items", Main.BYTES));
        shared = store.getBroadcastState(new MapStateDescriptor<>("shared", Types.INT, Main.BYTES));
        if (shared.contains(ONLY_KEY)) {
            worker.send(ToWorker.restoreShared(operator.index(), shared.get(ONLY_KEY)));
        }
        for (byte[] item : items.get()) {
            worker.send(ToWorker.restoreItem(operator.index(), item));
        }
        files = new SharedFiles(operator.keyed() ? restoreKeyed(context, managed) : Map.of());
    }

    private Map<Long, StreamStateHandle> restoreKeyed(StateInitializationContext context, Iterable<KeyedStateHandle> managed)
            throws IOException {
        try {
            KeyedBlocks.restore(operator, context.getRawKeyedStateInputs(), worker);
            return KeyedFiles.restore(operator.index(), managed, worker);
        } catch (IOException unreadable) {
            throw worker.startupFailure("the state of `" + operator.name() + "` cannot be restored", unreadable);
        }
    }

    /** Has the worker take its snapshot, and stores all of it but the keyed state. */
    void store(ToWorker request, Room room) throws Exception {
        items.clear();
        var size = new LongAdder();
        worker.call(request, part -> {
            if (part instanceof FromWorker.Item item) {
                size.add(item.bytes().length);
                items.add(item.bytes());
            } else {
                byte[] bytes = ((FromWorker.Shared) part).bytes();
                size.add(bytes.length);
                shared.put(ONLY_KEY, bytes);
            }
        });
        room.check(size.sum());
    }

    /** Adds the keyed state of that snapshot to {@code futures}, in place of the backend's, which is empty. */
    void upload(long checkpoint, SnapshotType type, KeyGroupRange groups, CheckpointStreamFactory streams,
            OperatorSnapshotFutures futures) throws Exception {
        var room = Room.of(operator, streams);
        uploads.values().removeIf(Future::isDone);
        if (type.isSavepoint() || room.isInJobManager()) {
            futures.setKeyedStateRawFuture(start(checkpoint, streams, new KeyedBlocks(groups, room)));
            return;
        }
        // Flink asks for a full one until the job no longer depends on a snapshot that it has not claimed.
        var stored = files.begin(checkpoint, type.getSharingFilesStrategy() != SharingFilesStrategy.FORWARD_BACKWARD);
        var format = new KeyedFiles(checkpoint, groups, stored, uploaded -> files.uploaded(checkpoint, uploaded));
        StateUtil.discardStateFuture(futures.getKeyedStateManagedFuture());
        futures.setKeyedStateManagedFuture(start(checkpoint, streams, format));
    }

    private RunnableFuture<SnapshotResult<KeyedStateHandle>> start(
            long checkpoint, CheckpointStreamFactory streams, KeyedUpload.Format format) throws IOException {
        var upload = new KeyedUpload(worker, streams, format).start(operator.index());
        uploads.put(checkpoint, upload);
        return upload;
    }

    void completed(long checkpoint) {
        files.completed(checkpoint);
    }

    void aborted(long checkpoint) {
        files.aborted(checkpoint);
        // Flink's own cancel waits for the thread that runs the upload, and so comes too late.
        if (uploads.containsKey(checkpoint)) {
            uploads.remove(checkpoint).cancel(true);
        }
    }
}
