package chainring;

import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.runtime.state.StreamStateHandle;

/**
 * Knows which of a worker's files, by id, a new checkpoint may refer to without uploading them.
 *
 * <p>When a checkpoint completes, Flink deletes the files that only older ones use, and a task hears of that late
 * or never. So a file must be in the last checkpoint that is known to be complete, and as the same copy in every
 * later one that may have completed. A file that has left the state never comes back to it.
 */
final class SharedFiles {
    private Map<Long, StreamStateHandle> complete;
    /** By checkpoint: its files, or those that it may refer to while it is being uploaded. */
    private final TreeMap<Long, Map<Long, StreamStateHandle>> pending = new TreeMap<>();

    SharedFiles(Map<Long, StreamStateHandle> restored) {
        complete = restored;
    }

    /** Returns the files that it may refer to. */
    synchronized Map<Long, StreamStateHandle> begin(long checkpoint, boolean isFull) {
        var usable = new HashMap<>(isFull ? Map.of() : complete);
        pending.values().forEach(files -> usable.entrySet().retainAll(files.entrySet()));
        pending.put(checkpoint, usable);
        return usable;
    }

    synchronized void uploaded(long checkpoint, Map<Long, StreamStateHandle> files) {
        pending.replace(checkpoint, files);
    }

    /** Does nothing for a savepoint. */
    synchronized void completed(long checkpoint) {
        if (pending.containsKey(checkpoint)) {
            complete = pending.get(checkpoint);
            pending.headMap(checkpoint, true).clear();
        }
    }

    synchronized void aborted(long checkpoint) {
        pending.remove(checkpoint);
    }
}
