package chainring;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.util.Collection;
import org.apache.flink.runtime.state.*;

/**
 * Keyed state whole, as blocks by key group in raw keyed state. A group's stream does not end with the group, so
 * each block says whether another follows.
 *
 * <p>This layout is in users' savepoints, and must never change.
 */
final class KeyedBlocks implements KeyedUpload.Format {
    private static final int HEADER_BYTES = 2 * Integer.BYTES;

    private final Room room;
    private final KeyGroupRangeOffsets offsets;
    /** Null before the first block. */
    private CheckpointStateOutputStream stream;
    private int group = -1;

    KeyedBlocks(KeyGroupRange groups, Room room) {
        this.room = room;
        offsets = new KeyGroupRangeOffsets(groups);
        // Flink's mark for a group without state.
        groups.forEach(it -> offsets.setKeyGroupOffset(it, KeyedStateCheckpointOutputStream.NO_OFFSET_SET));
    }

    @Override
    public Collection<Long> storedFiles() {
        return null;
    }

    @Override
    public void write(FromWorker part, KeyedUpload upload) throws IOException {
        var block = (FromWorker.Block) part;
        if (stream == null) {
            stream = upload.create(CheckpointedStateScope.EXCLUSIVE);
        }
        room.check(stream.getPos() + HEADER_BYTES + block.bytes().length);
        if (group != block.keyGroup()) {
            group = block.keyGroup();
            offsets.setKeyGroupOffset(group, stream.getPos());
        }
        var out = new DataOutputStream(stream);
        out.writeInt(block.following());
        out.writeInt(block.bytes().length);
        out.write(block.bytes());
    }

    @Override
    public KeyedStateHandle finish(KeyedUpload upload) throws IOException {
        return stream == null ? null : new KeyGroupsStateHandle(offsets, upload.finish(stream));
    }

    static void restore(Job.Operator operator, Iterable<KeyGroupStatePartitionStreamProvider> groups, Worker worker)
            throws IOException {
        for (KeyGroupStatePartitionStreamProvider group : groups) {
            var in = new DataInputStream(group.getStream());
            try {
                for (boolean hasMore = true; hasMore; ) {
                    hasMore = in.readInt() > 0;
                    worker.send(ToWorker.restoreBlock(operator.index(), group.getKeyGroupId(), readBlock(in)));
                }
            } catch (EOFException cut) {
                throw Worker.unrecoverable("the stored state of `" + operator.name() + "` is damaged: key group "
                        + group.getKeyGroupId() + " is cut short");
            }
        }
    }

    /** The length has no checksum, so room is made only for the bytes that come. */
    private static byte[] readBlock(DataInputStream in) throws IOException {
        int length = in.readInt();
        byte[] block = in.readNBytes(Math.max(length, 0));
        if (block.length != length) {
            throw new EOFException();
        }
        return block;
    }
}
