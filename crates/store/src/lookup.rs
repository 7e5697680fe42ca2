//! Finds the segments that may have the keys of one batch.
//!
//! Filters and fences are too large for the processor's cache. So each step is taken for all keys in a
//! short loop of its own, where the misses overlap.

use crate::open_run::OpenRun;
use crate::segment::Probe;

#[derive(Default)]
pub(crate) struct Lookup {
    /// In order of position, each with its place in the batch.
    probes: Vec<(Probe, u32)>,
    passed: Vec<u8>,
    /// In the order of the batch, and for each key the newest run first.
    candidates: Vec<Candidate>,
}

/// A slice whose filter has passed the `nth` key.
pub(crate) struct Candidate {
    nth: u32,
    pub run: u32,
    pub slice: u32,
    pub position: u64,
}

impl Lookup {
    pub fn probe(&mut self, runs: &[OpenRun], positions: impl Iterator<Item = u64>) {
        let Self { probes, passed, candidates } = self;
        probes.clear();
        probes.extend(positions.map(Probe::of).zip(0..));
        probes.sort_unstable_by_key(|(probe, _)| probe.position);

        candidates.clear();
        for (run, open) in runs.iter().enumerate().rev() {
            for (slice, (it, index)) in (0..).zip(open.run.slices.iter().zip(&open.indexes)) {
                let (first, last) = (it.positions.start(), it.positions.end());
                let rest = &probes[probes.partition_point(|(it, _)| it.position < *first)..];
                let within = &rest[..rest.partition_point(|(it, _)| it.position <= *last)];
                index.may_have_each(within.iter().map(|(probe, _)| *probe), passed);
                candidates.extend(memchr::memchr_iter(1, passed).map(|at| {
                    let (Probe { position, .. }, nth) = within[at];
                    Candidate { nth, run: run as u32, slice, position }
                }));
            }
        }

        let sheets = Vec::from_iter(candidates.iter().map(|it| {
            let (segment, index) = runs[it.run as usize].slice(it.slice as usize);
            index.sheet_of_fences(segment.sheet_at(it.position)).unwrap_or_default()
        }));
        let cache_lines = sheets.iter().flat_map(|sheet| sheet.iter().step_by(8));
        std::hint::black_box(cache_lines.fold(0, |all, word| all ^ word));
        candidates.sort_by_key(|it| it.nth);
    }

    /// Where the `nth` key that was probed may be, the newest run first.
    #[inline]
    pub fn candidates(&self, nth: usize) -> impl Iterator<Item = &Candidate> {
        let first = self.candidates.partition_point(|it| (it.nth as usize) < nth);
        self.candidates[first..].iter().take_while(move |it| it.nth as usize == nth)
    }
}
