package chainring;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;

/** One message to or from a worker. {@code frame.rs} says what each kind means. */
record Frame(Kind kind, int subject, long number, byte[] body) {
    /** In the order of {@code frame.rs}. */
    enum Kind {
        ASSIGN, ITEM, BLOCK, SHARED, IN_FLIGHT, BATCH, END, SPLIT, LAST_SPLIT, BEGIN, DISCOVER, STANDING, PROBE, CLOCK,
        OPEN, TICK, FLUSH, SNAPSHOT, COMMIT, FINISH, CLOSE,
        DONE, FAIL, WAKE, FIGURES, FOUND
    }

    private static final Kind[] KINDS = Kind.values();

    Frame(Kind kind, int subject, byte[] body) {
        this(kind, subject, 0, body);
    }

    Frame(Kind kind, long number) {
        this(kind, 0, number, new byte[0]);
    }

    Frame(Kind kind) {
        this(kind, 0);
    }

    static Frame read(DataInputStream in) throws IOException {
        var frame = new Frame(KINDS[in.readByte()], in.readInt(), in.readLong(), new byte[in.readInt()]);
        in.readFully(frame.body);
        return frame;
    }

    void write(DataOutputStream out) throws IOException {
        out.writeByte(kind.ordinal());
        out.writeInt(subject);
        out.writeLong(number);
        out.writeInt(body.length);
        out.write(body);
    }
}
