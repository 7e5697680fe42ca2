package chainring;

import java.io.File;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.flink.configuration.CoreOptions;
import org.apache.flink.util.FileUtils;

/** The folders that one worker spills to. It makes them when it needs them: see {@code worker/folders.rs}. */
record SpillFolders(List<Path> paths) {
    /** One in each of the job's {@code io.tmp.dirs}, or else in each of the TaskManager's. */
    static SpillFolders choose(String[] ofTaskManager, Path workingDirectory) {
        String stated = Job.CURRENT.settings().getOrDefault(CoreOptions.TMP_DIRS.key(), "");
        var ofJob = Arrays.stream(stated.split("[,:]")).map(String::trim).filter(it -> !it.isEmpty()).toList();
        var parents = ofJob.isEmpty() ? Arrays.stream(ofTaskManager).map(Path::of) : ofJob.stream().map(workingDirectory::resolve);
        String name = "chainring-state-" + UUID.randomUUID();
        return new SpillFolders(parents.map(parent -> parent.toAbsolutePath().resolve(name)).toList());
    }

    /** In the form of {@code io.tmp.dirs}. */
    String setting() {
        return paths.stream().map(Path::toString).collect(Collectors.joining(File.pathSeparator));
    }

    /** Call once the worker has ended. */
    void remove() {
        paths.forEach(path -> FileUtils.deleteDirectoryQuietly(path.toFile()));
    }
}
