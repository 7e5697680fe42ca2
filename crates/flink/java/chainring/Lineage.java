package chainring;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.UUID;
import org.apache.flink.core.fs.Path;

/**
 * Identifies the savepoint that a series of submissions started from. A path can be spelled in many ways and
 * be used again, so it counts only where the savepoint cannot be read, as after it has been deleted.
 *
 * @param identity a hash of what the savepoint is
 * @param place a hash of its path
 */
record Lineage(String identity, String place) {
    private static final String UNKNOWN = hash("");

    /** The path is null if none is named, and the identity unless the savepoint is the embedded host's. */
    static Lineage of(String path, String embeddedIdentity) {
        if (path == null) {
            return new Lineage(UNKNOWN, UNKNOWN);
        }
        String place = hash(new Path(path).toString());
        try {
            return new Lineage(hash(embeddedIdentity != null ? embeddedIdentity : Snapshots.digestOf(path)), place);
        } catch (IOException unreadable) {
            return new Lineage(UNKNOWN, place);
        }
    }

    static Lineage parse(String text) {
        String[] parts = text.split("--");
        return parts.length == 2 ? new Lineage(parts[0], parts[1]) : new Lineage(UNKNOWN, text);
    }

    boolean isKnown() {
        return !identity.equals(UNKNOWN);
    }

    boolean isSameAs(Lineage other) {
        return isKnown() && other.isKnown() ? identity.equals(other.identity) : place.equals(other.place);
    }

    @Override
    public String toString() {
        return isKnown() ? identity + "--" + place : place;
    }

    private static String hash(String text) {
        return UUID.nameUUIDFromBytes(text.getBytes(StandardCharsets.UTF_8)).toString();
    }
}
