package chainring;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** A reply or a notice from a worker. {@code protocol/mod.rs} says what each one means. */
sealed interface FromWorker {
    /** In the order of {@code protocol/frame.rs}. */
    enum Kind {
        OUTPUT, SHARED, ITEM, BLOCK, PIECE, END_OF_FILE, MANIFEST, DONE, FAIL, METRICS,
        WAKE, FOUND_SPLIT, DISCOVERED, STATUS, ASK_PROBE, ASK_CLOCK;

        private static final Kind[] ALL = values();
    }

    /** What the worker wants after a request. */
    enum Next { MORE, WAIT, ENDED }

    // Replies.

    record Output(int edge, int channel, byte[] batch) implements FromWorker {}

    record Shared(byte[] bytes) implements FromWorker {}

    record Item(byte[] bytes) implements FromWorker {}

    record Block(int keyGroup, int following, byte[] bytes) implements FromWorker {}

    record Piece(byte[] bytes) implements FromWorker {}

    record EndOfFile(long id) implements FromWorker {}

    record Manifest(byte[] bytes) implements FromWorker {}

    record Done(Next next) implements FromWorker {}

    // Replies or notices.

    record Fail(String message, boolean isPermanent) implements FromWorker {}

    record Metrics(byte[] json) implements FromWorker {}

    // Notices.

    record Wake() implements FromWorker {}

    record FoundSplit(int subtask, byte[] split) implements FromWorker {}

    record Discovered(byte[] state, boolean isLast) implements FromWorker {}

    record Status(byte[] bytes) implements FromWorker {}

    record AskProbe() implements FromWorker {}

    record AskClock() implements FromWorker {}

    static FromWorker read(DataInputStream in) throws IOException {
        Kind kind = Kind.ALL[in.readByte()];
        int index = in.readInt();
        long number = in.readLong();
        byte[] body = new byte[in.readInt()];
        in.readFully(body);
        return switch (kind) {
            case OUTPUT -> new Output(index, (int) number, body);
            case SHARED -> new Shared(body);
            case ITEM -> new Item(body);
            case BLOCK -> new Block(index, (int) number, body);
            case PIECE -> new Piece(body);
            case END_OF_FILE -> new EndOfFile(number);
            case MANIFEST -> new Manifest(body);
            case DONE -> new Done(Next.values()[(int) number]);
            case FAIL -> new Fail(new String(body, StandardCharsets.UTF_8), number == 1);
            case METRICS -> new Metrics(body);
            case WAKE -> new Wake();
            case FOUND_SPLIT -> new FoundSplit(index, body);
            case DISCOVERED -> new Discovered(body, number == 1);
            case STATUS -> new Status(body);
            case ASK_PROBE -> new AskProbe();
            case ASK_CLOCK -> new AskClock();
        };
    }
}
