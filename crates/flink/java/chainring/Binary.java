package chainring;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The job's executable, out of the jar. Workers that start together share one file, and the last of
 * them deletes it, so that nothing is left behind if the TaskManager is killed later.
 */
final class Binary implements AutoCloseable {
    private static final AtomicInteger USERS = new AtomicInteger();
    private static Path file;

    Binary() {
        USERS.incrementAndGet();
    }

    Path unpack(Path directory) throws IOException {
        String system = System.getProperty("os.name"), architecture = System.getProperty("os.arch");
        if (!system.equals("Linux") || !architecture.equals(Job.CURRENT.architecture())) {
            throw Worker.unrecoverable("the job's binary is for Linux on " + Job.CURRENT.architecture()
                    + ", but this TaskManager runs " + system + " on " + architecture
                    + "; build one for it, and name that in chainring.flink.binary");
        }
        synchronized (Binary.class) {
            if (file == null) {
                file = copyTo(directory);
            }
            return file;
        }
    }

    private static Path copyTo(Path directory) throws IOException {
        Path copy = Files.createTempFile(directory, "chainring-worker-", "");
        try (InputStream packed = Job.resource("worker")) {
            Files.copy(packed, copy, StandardCopyOption.REPLACE_EXISTING);
            if (!copy.toFile().setExecutable(true) || !Files.isExecutable(copy)) {
                throw Worker.unrecoverable("programs cannot be run from " + directory
                        + "; set io.tmp.dirs to a directory that is not mounted noexec");
            }
            return copy;
        } catch (IOException | RuntimeException error) {
            Files.deleteIfExists(copy);
            throw error;
        }
    }

    @Override
    public void close() throws IOException {
        synchronized (Binary.class) {
            if (USERS.decrementAndGet() == 0 && file != null) {
                Path unused = file;
                file = null;
                Files.deleteIfExists(unused);
            }
        }
    }
}
