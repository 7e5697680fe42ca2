//! Keeps transparent huge pages from making every thread of a wide job cost megabytes.
//!
//! An allocator gives each thread regions of its own, of which an idle subtask touches a few bytes
//! here and there. With huge pages all of that becomes resident. But large state is about a third
//! slower without them. So they are off for the process only while a wide job is small.

/// Up to this many subtasks, the waste is not worth avoiding.
const FEW_SUBTASKS: usize = 16;

/// About what huge pages cost for each subtask. Once the process has grown by as much, they pay.
const WASTE_PER_SUBTASK: usize = 4 << 20;

/// Huge pages are off until this is dropped.
pub(crate) struct HugePagesOff {
    until_resident: usize,
}

impl HugePagesOff {
    /// None if the job is narrow, or if they are off already.
    pub fn for_job(subtasks: usize) -> Option<Self> {
        if subtasks <= FEW_SUBTASKS {
            return None;
        }
        let until_resident = kernel::resident_bytes()? + subtasks * WASTE_PER_SUBTASK;
        kernel::set_huge_pages(false).then(|| Self { until_resident })
    }

    pub fn is_outgrown(&self) -> bool {
        kernel::resident_bytes().is_none_or(|bytes| bytes > self.until_resident)
    }
}

impl Drop for HugePagesOff {
    fn drop(&mut self) {
        kernel::set_huge_pages(true);
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

    /// Says whether that has changed anything.
    pub fn set_huge_pages(is_on: bool) -> bool {
        transparent_huge_pages_are_disabled() == Ok(is_on)
            && disable_transparent_huge_pages(!is_on).is_ok()
    }

    pub fn resident_bytes() -> Option<usize> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let kilobytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
        kilobytes.parse::<usize>().ok().map(|it| it << 10)
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    pub fn set_huge_pages(_: bool) -> bool {
        false
    }

    pub fn resident_bytes() -> Option<usize> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn huge_pages_are_off_while_a_wide_job_is_small() {
        let are_off = || rustix::thread::transparent_huge_pages_are_disabled().unwrap();
        kernel::set_huge_pages(true);
        assert!(HugePagesOff::for_job(FEW_SUBTASKS).is_none() && !are_off());
        let off = HugePagesOff::for_job(20).unwrap();
        assert!(are_off() && !off.is_outgrown() && HugePagesOff::for_job(20).is_none());
        let _state = std::hint::black_box(vec![1u8; 30 * WASTE_PER_SUBTASK]);
        assert!(off.is_outgrown());
        drop(off);
        assert!(!are_off());
    }
}
