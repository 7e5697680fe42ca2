package chainring;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.api.common.state.BroadcastState;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.KeyGroupStatePartitionStreamProvider;
import org.apache.flink.runtime.state.KeyedStateCheckpointOutputStream;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;

/**
 * One operator's state in Flink's checkpoints, as bytes that only the worker reads: items as list
 * state, what all subtasks share as broadcast state, and blocks as raw keyed state.
 *
 * <p>The names and the layout here are in users' savepoints, and must never change.
 */
final class WorkerOperatorState {
    private static final int ONLY_KEY = 0;

    private final Worker worker;
    private final ListState<byte[]> items;
    private final BroadcastState<Integer, byte[]> shared;

    /** Sends the worker whatever was restored. */
    WorkerOperatorState(Job.Operator operator, Worker worker, StateInitializationContext context) throws Exception {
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
        if (operator.keyed()) {
            for (KeyGroupStatePartitionStreamProvider group : context.getRawKeyedStateInputs()) {
                var in = new DataInputStream(group.getStream());
                int following;
                do {
                    following = in.readInt();
                    byte[] block = new byte[in.readInt()];
                    in.readFully(block);
                    worker.send(ToWorker.restoreBlock(operator.index(), group.getKeyGroupId(), block));
                } while (following > 0);
            }
        }
    }

    /**
     * Blocks come in the order of their groups and are written at once, so the heap never holds them all.
     *
     * @return the bytes of the keyed or of the other state, whichever is larger, as Flink limits each
     */
    long store(ToWorker request, StateSnapshotContext context) throws Exception {
        items.clear();
        LongAdder keyed = new LongAdder(), other = new LongAdder();
        worker.call(request, part -> {
            if (part instanceof FromWorker.Block block) {
                keyed.add(block.bytes().length);
                write(context.getRawKeyedOperatorStateOutput(), block);
            } else if (part instanceof FromWorker.Item item) {
                other.add(item.bytes().length);
                items.add(item.bytes());
            } else {
                byte[] bytes = ((FromWorker.Shared) part).bytes();
                other.add(bytes.length);
                shared.put(ONLY_KEY, bytes);
            }
        });
        return Math.max(keyed.sum(), other.sum());
    }

    /** A group's stream does not end with the group, so each block says whether another follows. */
    private static void write(KeyedStateCheckpointOutputStream raw, FromWorker.Block block) throws IOException {
        if (raw.getCurrentKeyGroup() != block.keyGroup()) {
            raw.startNewKeyGroup(block.keyGroup());
        }
        var out = new DataOutputStream(raw);
        out.writeInt(block.following());
        out.writeInt(block.bytes().length);
        out.write(block.bytes());
    }
}
