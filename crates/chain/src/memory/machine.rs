//! How much memory this process can have, and what it has.

use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// For a system that does not tell.
const ASSUMED: u64 = 4 << 30;

/// The least of the machine's memory and the limits of the process's cgroup and its ancestors.
pub(super) static ALLOWED_BYTES: LazyLock<usize> =
    LazyLock::new(|| allowed().unwrap_or(ASSUMED).try_into().unwrap_or(usize::MAX));

fn allowed() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    // The system's own answer is about the root of the hierarchy, which misses a systemd unit's.
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        let only_itself = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, only_itself);
        system.process(pid)?.cgroup_limits()
    });
    let limits = own.into_iter().chain(system.cgroup_limits()).map(|it| it.total_memory);
    limits.chain([system.total_memory()]).filter(|bytes| *bytes > 0).min()
}

/// What the process holds, as far as the system tells.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProcessUsage {
    /// Bytes in physical memory.
    pub resident_memory: Option<u64>,
    /// File descriptors, sockets included.
    pub open_files: Option<u64>,
    /// How many of those it may have.
    pub max_open_files: Option<u64>,
}

impl ProcessUsage {
    /// Asks the system.
    pub fn now() -> Self {
        let ask = || {
            let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
            let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
            let process = system.process(pid)?;
            Some(Self {
                resident_memory: Some(process.memory()),
                open_files: process.open_files().map(|count| count as u64),
                max_open_files: process.open_files_limit().map(|count| count as u64),
            })
        };
        ask().unwrap_or_default()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn linux_tells_and_allows_no_more_than_the_machine_has() {
        let table = std::fs::read_to_string("/proc/meminfo").unwrap();
        let kibibytes: u64 = table.split_whitespace().nth(1).unwrap().parse().unwrap();
        assert!((16 << 20..=kibibytes << 10).contains(&super::allowed().unwrap()));
    }
}
