package chainring;

import chainring.Frame.Kind;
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
final class MemberState {
    private static final int ONLY_KEY = 0;

    private final Worker worker;
    private final ListState<byte[]> items;
    private final BroadcastState<Integer, byte[]> shared;

    /** Sends the worker whatever was restored. */
    MemberState(Job.Operator operator, Worker worker, StateInitializationContext context) throws Exception {
        this.worker = worker;
        var store = context.getOperatorStateStore();
        items = store.getListState(new ListStateDescriptor<>("items", Main.BYTES));
        shared = store.getBroadcastState(new MapStateDescriptor<>("shared", Types.INT, Main.BYTES));
        if (shared.contains(ONLY_KEY)) {
            worker.send(new Frame(Kind.SHARED, operator.index(), shared.get(ONLY_KEY)));
        }
        for (byte[] item : items.get()) {
            worker.send(new Frame(Kind.ITEM, operator.index(), item));
        }
        if (operator.keyed()) {
            for (KeyGroupStatePartitionStreamProvider group : context.getRawKeyedStateInputs()) {
                var in = new DataInputStream(group.getStream());
                int following;
                do {
                    following = in.readInt();
                    byte[] block = new byte[in.readInt()];
                    in.readFully(block);
                    worker.send(new Frame(Kind.BLOCK, operator.index(), group.getKeyGroupId(), block));
                } while (following > 0);
            }
        }
    }

    /**
     * Blocks come in the order of their groups and are written at once, so the heap never holds them all.
     *
     * @return the bytes of the keyed or of the other state, whichever is larger, as Flink limits each
     */
    long store(Frame request, StateSnapshotContext context) throws Exception {
        items.clear();
        LongAdder keyed = new LongAdder(), other = new LongAdder();
        worker.call(request, part -> {
            (part.kind() == Kind.BLOCK ? keyed : other).add(part.body().length);
            switch (part.kind()) {
                case ITEM -> items.add(part.body());
                case SHARED -> shared.put(ONLY_KEY, part.body());
                default -> write(context.getRawKeyedOperatorStateOutput(), part);
            }
        });
        return Math.max(keyed.sum(), other.sum());
    }

    /** A group's stream does not end with the group, so each block says how many follow it. */
    private static void write(KeyedStateCheckpointOutputStream raw, Frame block) throws IOException {
        if (raw.getCurrentKeyGroup() != block.subject()) {
            raw.startNewKeyGroup(block.subject());
        }
        var out = new DataOutputStream(raw);
        out.writeInt((int) block.number());
        out.writeInt(block.body().length);
        out.write(block.body());
    }
}
