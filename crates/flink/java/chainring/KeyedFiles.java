package chainring;

import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Consumer;
import org.apache.flink.runtime.state.*;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;

/**
 * Keyed state as the worker's files, which checkpoints share. It is an incremental handle in managed keyed state,
 * whose local paths are the files' ids in hex and whose metadata is the worker's manifest.
 *
 * <p>This layout is in users' checkpoints, and must never change.
 */
final class KeyedFiles implements KeyedUpload.Format {
    private static final int PIECE_BYTES = 1 << 18;

    /** Flink shares files by their paths, and makes no use of this. */
    private static final UUID BACKEND = new UUID(0, 0);

    private final long checkpoint;
    private final KeyGroupRange groups;
    private final Map<Long, StreamStateHandle> stored;
    private final Consumer<Map<Long, StreamStateHandle>> onUploaded;
    private final Map<Long, StreamStateHandle> files = new HashMap<>();
    private final List<HandleAndLocalPath> shared = new ArrayList<>();
    /** The file whose pieces are coming, or null. */
    private CheckpointStateOutputStream file;
    private StreamStateHandle manifest;
    private long uploadedBytes;

    /** @param stored the files that need no upload */
    KeyedFiles(long checkpoint, KeyGroupRange groups, Map<Long, StreamStateHandle> stored,
            Consumer<Map<Long, StreamStateHandle>> onUploaded) {
        this.checkpoint = checkpoint;
        this.groups = groups;
        this.stored = stored;
        this.onUploaded = onUploaded;
    }

    @Override
    public Collection<Long> storedFiles() {
        return stored.keySet();
    }

    @Override
    public void write(FromWorker part, KeyedUpload upload) throws IOException {
        if (part instanceof FromWorker.Piece piece) {
            if (file == null) {
                file = upload.create(CheckpointedStateScope.SHARED);
            }
            file.write(piece.bytes());
            uploadedBytes += piece.bytes().length;
        } else if (part instanceof FromWorker.EndOfFile end) {
            StreamStateHandle handle = file == null ? stored.get(end.id()) : upload.finish(file);
            files.put(end.id(), handle);
            // Discarding a handle that the JobManager has not registered deletes all its files but for placeholders.
            var sent = file != null ? handle
                    : new PlaceholderStreamStateHandle(handle.getStreamStateHandleID(), handle.getStateSize(), false);
            shared.add(HandleAndLocalPath.of(sent, Long.toHexString(end.id())));
            file = null;
        } else {
            var out = upload.create(CheckpointedStateScope.EXCLUSIVE);
            out.write(((FromWorker.Manifest) part).bytes());
            manifest = upload.finish(out);
        }
    }

    @Override
    public KeyedStateHandle finish(KeyedUpload upload) {
        onUploaded.accept(files);
        return manifest == null ? null : new IncrementalRemoteKeyedStateHandle(
                BACKEND, groups, checkpoint, shared, List.of(), manifest, uploadedBytes + manifest.getStateSize());
    }

    /** Sends the worker the state of each subtask that had some of its groups, and returns their files. */
    static Map<Long, StreamStateHandle> restore(int operator, Iterable<KeyedStateHandle> handles, Worker worker)
            throws IOException {
        var files = new HashMap<Long, StreamStateHandle>();
        for (KeyedStateHandle handle : handles) {
            if (!(handle instanceof IncrementalRemoteKeyedStateHandle part)) {
                throw Worker.unrecoverable("the snapshot has keyed state that chainring did not write");
            }
            for (HandleAndLocalPath file : part.getSharedState()) {
                long id = Long.parseUnsignedLong(file.getLocalPath(), 16);
                // Subtasks that descend from one have files in common.
                if (files.putIfAbsent(id, file.getHandle()) == null) {
                    send(operator, id, file.getHandle(), worker);
                }
            }
            try (InputStream in = part.getMetaDataStateHandle().openInputStream()) {
                worker.send(ToWorker.restoreManifest(operator, in.readAllBytes()));
            }
        }
        return files;
    }

    private static void send(int operator, long id, StreamStateHandle file, Worker worker) throws IOException {
        worker.send(ToWorker.restoreFile(operator, id, file.getStreamStateHandleID().getKeyString()));
        try (InputStream in = file.openInputStream()) {
            for (byte[] piece; (piece = in.readNBytes(PIECE_BYTES)).length > 0; ) {
                worker.send(ToWorker.restorePiece(operator, id, piece));
            }
        }
    }
}
