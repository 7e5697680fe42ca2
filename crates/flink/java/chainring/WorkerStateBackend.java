package chainring;

import java.util.List;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.state.*;
import org.apache.flink.runtime.state.hashmap.HashMapStateBackend;

/**
 * Flink's heap backend, but for managed keyed state. That is the workers' files, which the heap backend would
 * refuse and {@link KeyedFiles} restores. No snapshot names this class.
 */
public final class WorkerStateBackend implements StateBackend, StateBackendFactory<WorkerStateBackend> {
    private static final long serialVersionUID = 1;

    private final HashMapStateBackend heap = new HashMapStateBackend();

    @Override
    public WorkerStateBackend createFromConfig(ReadableConfig config, ClassLoader loader) {
        return this;
    }

    @Override
    public <K> CheckpointableKeyedStateBackend<K> createKeyedStateBackend(KeyedStateBackendParameters<K> parameters)
            throws Exception {
        return heap.createKeyedStateBackend(new KeyedStateBackendParametersImpl<>(parameters).setStateHandles(List.of()));
    }

    @Override
    public OperatorStateBackend createOperatorStateBackend(OperatorStateBackendParameters parameters) throws Exception {
        return heap.createOperatorStateBackend(parameters);
    }

    @Override
    public boolean supportsNoClaimRestoreMode() {
        return true;
    }

    @Override
    public boolean supportsSavepointFormat(SavepointFormatType format) {
        return true;
    }
}
