package chainring;

import java.io.IOException;

/**
 * Gives a task's input to its worker, as many batches at a time as are at hand.
 *
 * <p>While input is gathered, a mail is always waiting to send it. That matters at a stop without
 * drain: Flink calls no operator then, but it empties the mailbox before it closes the output.
 */
final class InputForwarder {
    private static final int GATHER_BYTES = 512 << 10;

    private final Worker worker;
    private int gathered;
    /** How much had been gathered when the waiting mail was posted; -1 if none waits. */
    private int gatheredAtPost = -1;

    InputForwarder(Worker worker) {
        this.worker = worker;
    }

    void open() throws IOException {
        worker.open(wake -> worker.post(this::schedule));
        schedule();
    }

    void take(byte[] batch) throws IOException {
        worker.send(ToWorker.input(batch));
        schedule();
        gathered += batch.length;
    }

    /** Before a barrier. */
    void flush() throws IOException {
        if (!worker.network.hasInputEnded()) {
            request(ToWorker.FLUSH);
            return;
        }
        worker.call(ToWorker.FLUSH, late -> {
            throw new IOException("the job was stopped while it was starting, and Flink would drop its output");
        });
    }

    void request(ToWorker request) throws IOException {
        for (int edge : worker.network.newlyDrained()) {
            worker.send(ToWorker.endOfEdge(edge));
        }
        gathered = 0;
        if (worker.call(request) == FromWorker.Next.MORE) {
            schedule();
        }
    }

    private void schedule() {
        if (gatheredAtPost < 0) {
            gatheredAtPost = gathered;
            worker.post(this::onMail);
        }
    }

    /** Flink reads a batch between two mails if one is available. So if nothing was added, the input is empty. */
    private void onMail() throws IOException {
        boolean growing = gathered > gatheredAtPost;
        gatheredAtPost = -1;
        if (growing && gathered < GATHER_BYTES) {
            schedule();
        } else if (gathered > 0 || !worker.network.hasInputEnded()) {
            request(ToWorker.TICK);
        }
    }
}
