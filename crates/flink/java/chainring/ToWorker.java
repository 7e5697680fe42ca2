package chainring;

import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** A statement or a request to a worker. {@code protocol/mod.rs} says what each one means. */
final class ToWorker {
    /** In the order of {@code protocol/frame.rs}. */
    private enum Kind {
        ASSIGN, RESTORE_SHARED, RESTORE_ITEM, RESTORE_BLOCK, RESTORE_FILE, RESTORE_PIECE,
        RESTORE_MANIFEST, RESTORE_IN_FLIGHT, INPUT, END_OF_EDGE,
        ADD_SPLIT, NO_MORE_SPLITS, BEGIN, DISCOVER, SIBLING_STATUS, PROBE, CLOCK,
        OPEN, TICK, FLUSH, SNAPSHOT, UPLOAD, COMMIT, FINISH, CLOSE
    }

    /** What a snapshot is for. */
    enum Purpose { CHECKPOINT, SAVEPOINT, STOP }

    private static final byte[] EMPTY = {};

    static final ToWorker NO_MORE_SPLITS = new ToWorker(Kind.NO_MORE_SPLITS, 0, 0, EMPTY);
    static final ToWorker BEGIN = new ToWorker(Kind.BEGIN, 0, 0, EMPTY);
    static final ToWorker OPEN = new ToWorker(Kind.OPEN, 0, 0, EMPTY);
    static final ToWorker TICK = new ToWorker(Kind.TICK, 0, 0, EMPTY);
    static final ToWorker FLUSH = new ToWorker(Kind.FLUSH, 0, 0, EMPTY);
    static final ToWorker FINISH = new ToWorker(Kind.FINISH, 0, 0, EMPTY);
    static final ToWorker CLOSE = new ToWorker(Kind.CLOSE, 0, 0, EMPTY);

    private final Kind kind;
    private final int index;
    private final long number;
    private final byte[] body;

    private ToWorker(Kind kind, int index, long number, byte[] body) {
        this.kind = kind;
        this.index = index;
        this.number = number;
        this.body = body;
    }

    static ToWorker assign(byte[] json) {
        return new ToWorker(Kind.ASSIGN, 0, 0, json);
    }

    static ToWorker restoreShared(int operator, byte[] bytes) {
        return new ToWorker(Kind.RESTORE_SHARED, operator, 0, bytes);
    }

    static ToWorker restoreItem(int operator, byte[] bytes) {
        return new ToWorker(Kind.RESTORE_ITEM, operator, 0, bytes);
    }

    static ToWorker restoreBlock(int operator, int keyGroup, byte[] bytes) {
        return new ToWorker(Kind.RESTORE_BLOCK, operator, keyGroup, bytes);
    }

    static ToWorker restoreFile(int operator, long id, String name) {
        return new ToWorker(Kind.RESTORE_FILE, operator, id, name.getBytes(StandardCharsets.UTF_8));
    }

    static ToWorker restorePiece(int operator, long id, byte[] bytes) {
        return new ToWorker(Kind.RESTORE_PIECE, operator, id, bytes);
    }

    static ToWorker restoreManifest(int operator, byte[] bytes) {
        return new ToWorker(Kind.RESTORE_MANIFEST, operator, 0, bytes);
    }

    static ToWorker input(byte[] batch) {
        return new ToWorker(Kind.INPUT, 0, 0, batch);
    }

    static ToWorker endOfEdge(int edge) {
        return new ToWorker(Kind.END_OF_EDGE, edge, 0, EMPTY);
    }

    static ToWorker addSplit(byte[] split) {
        return new ToWorker(Kind.ADD_SPLIT, 0, 0, split);
    }

    static ToWorker discover(int operator, byte[] state) {
        return new ToWorker(Kind.DISCOVER, operator, 0, state);
    }

    static ToWorker siblingStatus(int subtask, byte[] status) {
        return new ToWorker(Kind.SIBLING_STATUS, subtask, 0, status);
    }

    static ToWorker probe(long number) {
        return new ToWorker(Kind.PROBE, 0, number, EMPTY);
    }

    static ToWorker clock(long millis) {
        return new ToWorker(Kind.CLOCK, 0, millis, EMPTY);
    }

    static ToWorker snapshot(int operator, long checkpoint, Purpose purpose) {
        return new ToWorker(Kind.SNAPSHOT, operator, checkpoint, new byte[] {(byte) purpose.ordinal()});
    }

    static ToWorker upload(int operator, byte[] json) {
        return new ToWorker(Kind.UPLOAD, operator, 0, json);
    }

    static ToWorker commit(long checkpoint) {
        return new ToWorker(Kind.COMMIT, 0, checkpoint, EMPTY);
    }

    void write(DataOutputStream out) throws IOException {
        out.writeByte(kind.ordinal());
        out.writeInt(index);
        out.writeLong(number);
        out.writeInt(body.length);
        out.write(body);
    }
}
