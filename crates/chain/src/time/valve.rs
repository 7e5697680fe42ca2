//! Merges the watermarks of several inputs into one.
//!
//! The merged watermark is the lowest of the inputs that are neither idle nor ended. When all that
//! have not ended are idle, it is the highest that any has reached, so that it does not depend on
//! the order in which they went idle or ended.
//!
//! `Idle` is old news by the time it matters: the input may have woken since, with its records
//! still on their way. So before the watermark passes an idle input, the valve requests a
//! [probe](Signal::Probe). A record that is older than the one which raised the watermark was
//! readable before that request, so it arrives ahead of the probe and makes its input active again.
//!
//! A source's subtask without splits is idle only because a sibling holds the watermark for it. A
//! valve behind a pointwise edge may not hear that sibling, so its watermark stays with such an
//! input. How far its other inputs have come, it passes on as [provisional](Signal::Provisional).
//! The next valve that hears all subtasks goes by that, after a probe.

use crate::{END_OF_TIME, NO_TIME, Origin, Signal};

/// What has been said on a stream, so that only news is passed on.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The highest so far.
    pub watermark: i64,
    /// Who made that.
    pub origin: Origin,
    /// See [`Signal::Idle`].
    pub idle: bool,
    /// See [`Signal::Provisional`].
    pub provisional: Option<i64>,
}

impl Progress {
    /// Before any signal.
    pub const START: Self =
        Self { watermark: NO_TIME, origin: Origin::UNKNOWN, idle: false, provisional: None };
    /// After the last.
    pub const END: Self = Self { watermark: END_OF_TIME, ..Self::START };

    /// Moves on, and gives the signals that say so. The watermark never goes back.
    pub fn advance(&mut self, to: Self, exact: bool) -> impl Iterator<Item = Signal> + use<> {
        let Self { watermark: time, origin, idle, provisional } = to;
        let signals = [
            (self.idle && !idle).then_some(Signal::Active),
            (self.provisional != provisional).then_some(Signal::Provisional(provisional)),
            (time > self.watermark).then_some(Signal::Watermark { time, exact, origin }),
            (!self.idle && idle).then_some(Signal::Idle),
        ];
        *self = Self { idle, provisional, ..if time > self.watermark { to } else { *self } };
        signals.into_iter().flatten()
    }

    /// With the provisional time as its watermark, if that is ahead.
    fn at_best(self) -> Self {
        let watermark = self.watermark.max(self.provisional.unwrap_or(NO_TIME));
        Self { watermark, provisional: None, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
struct Input {
    progress: Progress,
    /// The latest probe that has come.
    probe: u64,
    /// Whether some subtasks of its producer have no channel to this valve.
    is_pointwise: bool,
}

/// Merges the signals of a subtask's input channels.
#[derive(Debug)]
pub(crate) struct Valve {
    inputs: Vec<Input>,
    merged: Progress,
    /// Short of the end of time.
    highest: Progress,
    /// How far the watermark may pass idle inputs.
    cleared: i64,
    /// A probe that has been requested, and the watermark that it will clear.
    awaited: Option<(u64, i64)>,
    /// The latest probe that has come on all inputs.
    probe: u64,
}

impl Valve {
    /// Takes for each input whether its edge is pointwise.
    pub fn new(inputs: impl IntoIterator<Item = bool>) -> Self {
        let input = |is_pointwise| Input { progress: Progress::START, probe: 0, is_pointwise };
        Self {
            inputs: inputs.into_iter().map(input).collect(),
            merged: Progress::START,
            highest: Progress::START,
            cleared: NO_TIME,
            awaited: None,
            probe: 0,
        }
    }

    /// Takes a signal from one input, and gives the signals of the merged stream.
    pub fn update(
        &mut self,
        input: usize,
        signal: Signal,
        request_probe: &dyn Fn() -> u64,
    ) -> impl Iterator<Item = Signal> + use<> {
        let Input { progress, probe, .. } = &mut self.inputs[input];
        let (may_move, exact, may_complete_probe) = match signal {
            Signal::Watermark { time, exact, origin } => {
                // While a probe is awaited, the merged watermark is behind the lowest input.
                let was_lowest =
                    progress.idle || progress.watermark <= self.merged.at_best().watermark;
                if time > progress.watermark {
                    (progress.watermark, progress.origin) = (time, origin);
                }
                (was_lowest || self.awaited.is_some(), exact, time == END_OF_TIME)
            }
            Signal::Idle | Signal::Active => {
                progress.idle = signal == Signal::Idle;
                (true, true, false)
            }
            Signal::Provisional(time) => {
                progress.provisional = time;
                (true, false, false)
            }
            Signal::Probe(number) => {
                *probe = number.max(*probe);
                (self.awaited.is_some(), true, true)
            }
        };
        if (self.highest.watermark..END_OF_TIME).contains(&progress.at_best().watermark) {
            self.highest = progress.at_best();
        }
        let merged = if may_move { self.merge(request_probe) } else { self.merged };
        let probe = may_complete_probe.then(|| self.complete_probe()).flatten();
        self.merged.advance(merged, exact).chain(probe)
    }

    fn open_inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.progress.watermark != END_OF_TIME)
    }

    /// Those whose watermark is passed only after a probe.
    fn unsure_inputs(&self) -> impl Iterator<Item = &Input> {
        self.open_inputs().filter(|it| it.progress.idle || it.progress.provisional.is_some())
    }

    fn merge(&mut self, request_probe: &dyn Fn() -> u64) -> Progress {
        let merged = self.merge_at_best(request_probe);
        let held_elsewhere =
            self.open_inputs().filter(|it| it.is_pointwise && it.progress.provisional.is_some());
        match held_elsewhere.map(|input| input.progress.watermark).min() {
            Some(lowest) => Progress {
                watermark: lowest.min(merged.watermark),
                provisional: Some(merged.watermark),
                ..merged
            },
            None => merged,
        }
    }

    fn merge_at_best(&mut self, request_probe: &dyn Fn() -> u64) -> Progress {
        let active = self.open_inputs().map(|it| it.progress.at_best()).filter(|it| !it.idle);
        let lowest_active = active.min_by_key(|it| it.watermark);
        let Some(lowest_unsure) = self.unsure_inputs().map(|it| it.progress.watermark).min() else {
            self.awaited = None;
            return lowest_active.unwrap_or(Progress::END);
        };
        let goal = lowest_active.unwrap_or(Progress { idle: true, ..self.highest });
        if let Some((probe, watermark)) = self.awaited {
            // If an input has woken meanwhile, the probe proves nothing beyond that input.
            let watermark = watermark.min(goal.watermark);
            self.awaited = Some((probe, watermark));
            if self.unsure_inputs().all(|input| input.probe >= probe) {
                (self.cleared, self.awaited) = (watermark, None);
            }
        }
        let limit = lowest_unsure.max(self.cleared).max(self.merged.watermark);
        if goal.watermark <= limit {
            return goal;
        }
        self.awaited.get_or_insert_with(|| (request_probe(), goal.watermark));
        // Not idle yet: windows may still fire on the way to the goal.
        Progress { watermark: limit, idle: false, ..goal }
    }

    /// The probe to pass on, if one has now come on every input.
    fn complete_probe(&mut self) -> Option<Signal> {
        let lowest = self.open_inputs().map(|input| input.probe).min()?;
        (lowest > std::mem::replace(&mut self.probe, lowest)).then_some(Signal::Probe(lowest))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use Signal::{Active, Idle, Probe, Provisional};

    fn at(time: i64) -> Signal {
        Signal::exact_watermark(time)
    }

    /// Probes are numbered from 1 as they are requested.
    fn merged(script: &[(usize, Signal)]) -> Vec<Signal> {
        merged_over(false, script)
    }

    fn merged_over(pointwise: bool, script: &[(usize, Signal)]) -> Vec<Signal> {
        let (mut valve, requested) = (Valve::new([pointwise; 2]), Cell::new(0));
        let request = || {
            requested.set(requested.get() + 1);
            requested.get()
        };
        script.iter().flat_map(|(input, signal)| valve.update(*input, *signal, &request)).collect()
    }

    #[test]
    fn the_order_of_going_idle_does_not_matter() {
        for (first, second) in [(0, 1), (1, 0)] {
            let idle = [(0, at(5)), (1, at(4)), (first, Idle), (second, Idle)];
            let script = [&idle[..], &[(first, Probe(1)), (second, Probe(1))]].concat();
            assert_eq!(merged(&script), [at(4), at(5), Idle, Probe(1)]);
        }
    }

    #[test]
    fn an_idle_input_is_passed_only_as_far_as_its_probe_vouches_for() {
        let script = [(1, Idle), (0, at(5)), (0, at(9)), (1, Probe(1)), (1, Probe(2))];
        assert_eq!(merged(&script[..3]), []);
        assert_eq!(merged(&script[..4]), [at(5)]);
        assert_eq!(merged(&script), [at(5), at(9)]);
    }

    #[test]
    fn an_input_that_wakes_ahead_of_the_probe_holds_the_watermark() {
        let script = [(1, Idle), (0, at(9)), (1, Active), (1, at(7)), (1, Probe(1))];
        assert_eq!(merged(&script), [at(7)]);
    }

    #[test]
    fn an_input_that_a_sibling_holds_is_passed_for_good_only_where_that_sibling_is_heard() {
        let script = [(1, Provisional(Some(NO_TIME))), (1, Idle), (0, at(9)), (1, Probe(1))];
        assert_eq!(merged_over(false, &script), [at(9)]);
        assert_eq!(merged_over(true, &script), [Provisional(Some(NO_TIME)), Provisional(Some(9))]);
        let woken = [&script[..], &[(1, Active), (1, Provisional(None)), (1, at(4))]].concat();
        assert_eq!(merged_over(true, &woken)[3..], [Provisional(None), at(4)]);
    }

    #[test]
    fn an_ended_input_does_not_end_time_for_an_idle_one() {
        let script = [(0, at(5)), (0, Idle), (1, at(END_OF_TIME)), (0, at(END_OF_TIME))];
        assert_eq!(merged(&script), [at(5), Idle, Active, at(END_OF_TIME)]);
    }
}
