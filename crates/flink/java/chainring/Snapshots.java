package chainring;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.security.DigestInputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.TreeMap;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.state.filesystem.AbstractFsCheckpointStorageAccess;

/** Finds Flink's checkpoints and savepoints, on any of its file systems. */
final class Snapshots {
    private static final String CHECKPOINT = AbstractFsCheckpointStorageAccess.CHECKPOINT_DIR_PREFIX;

    /** The newest that is complete of a job's checkpoints and these savepoints; empty if there is none. */
    static String newest(Path jobFolder, List<String> savepoints) throws IOException {
        var byId = new TreeMap<Long, String>();
        for (Path child : children(jobFolder)) {
            if (child.getName().matches(CHECKPOINT + "\\d{1,18}") && isComplete(child)) {
                byId.put(Long.valueOf(child.getName().substring(CHECKPOINT.length())), child.toString());
            }
        }
        for (String savepoint : savepoints) {
            if (isComplete(new Path(savepoint))) {
                byId.put(idOf(savepoint), savepoint);
            }
        }
        return byId.isEmpty() ? "" : byId.lastEntry().getValue();
    }

    static long idOf(String snapshot) throws IOException {
        try (var in = new DataInputStream(metadataOf(snapshot))) {
            return Checkpoints.loadCheckpointMetadata(in, Job.class.getClassLoader(), snapshot).getCheckpointId();
        }
    }

    /** It is the same wherever the snapshot is moved or copied. */
    static String digestOf(String snapshot) throws IOException {
        try (var in = new DigestInputStream(metadataOf(snapshot), MessageDigest.getInstance("SHA-256"))) {
            in.transferTo(OutputStream.nullOutputStream());
            return HexFormat.of().formatHex(in.getMessageDigest().digest());
        } catch (NoSuchAlgorithmException impossible) {
            throw new AssertionError(impossible);
        }
    }

    private static InputStream metadataOf(String snapshot) throws IOException {
        return AbstractFsCheckpointStorageAccess.resolveCheckpointPointer(snapshot).getMetadataHandle().openInputStream();
    }

    /** None if there is no such folder. */
    static List<Path> children(Path folder) throws IOException {
        var files = folder.getFileSystem();
        if (!files.exists(folder) || !files.getFileStatus(folder).isDir()) {
            return List.of();
        }
        FileStatus[] listed = files.listStatus(folder);
        if (listed == null) {
            throw new IOException("cannot list " + folder);
        }
        return Arrays.stream(listed).map(FileStatus::getPath).toList();
    }

    static boolean isComplete(Path snapshot) throws IOException {
        return snapshot.getFileSystem().exists(new Path(snapshot, AbstractFsCheckpointStorageAccess.METADATA_FILE_NAME));
    }
}
