import com.sun.management.GarbageCollectionNotificationInfo;
import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryUsage;
import javax.management.NotificationEmitter;
import javax.management.openmbean.CompositeData;

/** What the running job has used. Its tasks run in this JVM, one job at a time. */
final class Usage {
    private static long began, ended, cpuAtStart, cpuAtEnd, peakBytes;
    private static boolean hasBegun;

    static {
        for (var collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            ((NotificationEmitter) collector).addNotificationListener((notification, unused) -> {
                var info = GarbageCollectionNotificationInfo.from((CompositeData) notification.getUserData()).getGcInfo();
                collected(info.getMemoryUsageAfterGc().values().stream().mapToLong(MemoryUsage::getUsed).sum());
            }, null, null);
        }
    }

    private static synchronized void collected(long bytesLeft) {
        peakBytes = Math.max(peakBytes, bytesLeft);
    }

    private static long cpuNanos() {
        return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime();
    }

    static synchronized void reset() {
        hasBegun = false;
        peakBytes = 0;
    }

    /** The first call counts. */
    static synchronized void begin() {
        if (hasBegun) return;
        hasBegun = true;
        cpuAtStart = cpuNanos();
        began = System.nanoTime();
    }

    /** The last call counts. */
    static synchronized void end() {
        ended = System.nanoTime();
        cpuAtEnd = cpuNanos();
    }

    static synchronized double seconds() {
        return (ended - began) / 1e9;
    }

    static synchronized double cpuSeconds() {
        return (cpuAtEnd - cpuAtStart) / 1e9;
    }

    /** The most that a collection has left. Resident memory would only show the heap that the JVM was given. */
    static synchronized double peakMegabytes() {
        return peakBytes / 1e6;
    }
}
