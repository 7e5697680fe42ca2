package chainring;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.core.fs.FileSystem.WriteMode;
import org.apache.flink.core.fs.Path;

/**
 * One submission of a job that names its checkpoint directory, and the notes that it leaves there.
 *
 * <p>Flink gives each submission a new job id and so a new folder, and deletes its checkpoints when it
 * finishes or is stopped. The notes tell the next submission what became of this one. They are in
 * {@code DIRECTORY/JOB_ID/_chainring-NUMBER-LINEAGE}, and users keep them, so their form must not change.
 * No note is ever rewritten, and tasks that write the same one at once each make a file of their own.
 *
 * @param number counts the directory's submissions
 * @param lineage a {@link Lineage} as text
 */
record Submission(Path jobFolder, int number, String lineage) {
    private static final Pattern FOLDER = Pattern.compile("_chainring-(\\d{1,9})-([0-9a-f-]+)");

    /** Its tasks have opened. The note holds the ids of the operators with state. */
    static final String STARTED = "started";
    /** It may have committed output. */
    static final String COMMITTED = "committed";
    /** A stop has begun, which may yet fail. It holds the path of the savepoint. */
    static final String STOPPED = "stopped";
    /** The same for a stop that drains the job. */
    static final String DRAINED = "drained";
    /** It may have committed output for the savepoint of a stop or a drain, whose path this holds. */
    static final String LAST_COMMIT = "last-commit";
    /** A later submission has started, so this one must commit nothing more. */
    static final String SUPERSEDED = "superseded";

    /** All that have left notes in a directory, the newest first. */
    static List<Submission> allIn(Path directory) throws IOException {
        List<Submission> all = new ArrayList<>();
        for (Path jobFolder : Snapshots.children(directory)) {
            for (Path child : Snapshots.children(jobFolder)) {
                Matcher name = FOLDER.matcher(child.getName());
                if (name.matches()) {
                    all.add(new Submission(jobFolder, Integer.parseInt(name.group(1)), name.group(2)));
                }
            }
        }
        all.sort(Comparator.comparingInt(Submission::number).reversed());
        return all;
    }

    boolean has(String kind) throws IOException {
        return !notes(kind).isEmpty();
    }

    /** Leaves a note, unless there is one of its kind. */
    void note(String kind, String text) throws IOException {
        if (!has(kind)) {
            add(kind, text);
        }
    }

    /** Says that one task has yet to commit for the savepoint of a drain. The task deletes it when it has. */
    Path notePending(String savepoint) throws IOException {
        return add(pending(savepoint), "");
    }

    boolean hasPending(String savepoint) throws IOException {
        return has(pending(savepoint));
    }

    private static String pending(String savepoint) {
        return "pending-" + new Path(savepoint).getName();
    }

    private Path add(String kind, String text) throws IOException {
        var note = new Path(folder(), kind + "-" + UUID.randomUUID());
        try (var out = note.getFileSystem().create(note, WriteMode.NO_OVERWRITE)) {
            out.write(text.getBytes(StandardCharsets.UTF_8));
            out.sync();
        }
        return note;
    }

    /** What the notes of a kind hold. One that was cut short by a crash holds nothing. */
    List<String> texts(String kind) throws IOException {
        List<String> texts = new ArrayList<>();
        for (Path note : notes(kind)) {
            try (var in = note.getFileSystem().open(note)) {
                texts.add(new String(in.readAllBytes(), StandardCharsets.UTF_8));
            }
        }
        return texts.stream().filter(text -> !text.isEmpty()).distinct().toList();
    }

    /** The path of its newest checkpoint or of the savepoint that it stopped with; empty if there is none. */
    String newest() throws IOException {
        List<String> savepoints = new ArrayList<>(texts(STOPPED));
        savepoints.addAll(texts(DRAINED));
        return Snapshots.newest(jobFolder, savepoints);
    }

    /** The newest snapshot of the first submission that has one; empty if none has. */
    static String newestOf(List<Submission> submissions) throws IOException {
        for (Submission submission : submissions) {
            String newest = submission.newest();
            if (!newest.isEmpty()) {
                return newest;
            }
        }
        return "";
    }

    /** A listing may spell the directory in another way than the job does. */
    boolean isSameAs(Submission other) {
        return number == other.number && jobFolder.getName().equals(other.jobFolder.getName());
    }

    private List<Path> notes(String kind) throws IOException {
        return Snapshots.children(folder()).stream().filter(note -> note.getName().startsWith(kind)).toList();
    }

    private Path folder() {
        return new Path(jobFolder, "_chainring-" + number + "-" + lineage);
    }
}
