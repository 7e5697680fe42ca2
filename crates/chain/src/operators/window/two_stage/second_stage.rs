//! The second stage, after the shuffle.

use super::Part;
use crate::operators::keyed::{Clock, Logic, Scope, Wakes};
use crate::operators::window::timing::check_range;
use crate::operators::window::{Gate, Grid, Timing};
use crate::state::Layout;
use crate::{Data, Fallible, Key, NO_TIME};

/// Sees to it that late records come out of [`Part`]s as they went in.
pub struct LateParts<T> {
    /// The windows.
    pub grid: Grid,
    /// When they fire, and where late records go.
    pub timing: Timing<T>,
}

impl<T: Data> LateParts<T> {
    fn is_late(&self, time: i64, watermark: i64) -> bool {
        time != NO_TIME
            && time.saturating_add(self.timing.lateness) <= watermark
            && check_range(time, self.grid.reach()).is_ok()
            && self.timing.expires(self.grid.last_end(time)) <= watermark
    }
}

impl<P, T: Data, Acc> Gate<Part<P, T, Acc>> for LateParts<T> {
    fn pass<K: Key, Out: Data>(
        &self,
        part: Part<P, T, Acc>,
        scope: &mut Scope<'_, K, Out>,
        mut window: impl FnMut(Part<P, T, Acc>, &mut Scope<'_, K, Out>) -> Fallible,
    ) -> Fallible {
        let mut pass_whole = |part, scope: &mut Scope<'_, K, Out>| {
            match part {
                _ if !self.is_late(scope.context.time, scope.watermark()) => window(part, scope)?,
                Part::Record(record) => scope.context.late(self.timing.late, record),
                Part::Partial { count, .. } => scope.context.drop_late(count),
            }
            Ok(())
        };
        match part {
            Part::Partial { kept, .. } if !kept.is_empty() => {
                kept.into_iter().try_for_each(|(record, time)| {
                    scope.context.time = time;
                    pass_whole(Part::Record(record), scope)
                })
            }
            part => pass_whole(part, scope),
        }
    }
}

/// Runs a window of the keyed operator over [`Part`]s.
pub struct SecondStage<T, L> {
    /// For what is behind the watermark.
    pub gate: LateParts<T>,
    /// The same windows, with no side output.
    pub window: L,
}

impl<K: Key, T: Data, Acc: Data, L> Logic<K> for SecondStage<T, L>
where
    L: Logic<K, In = Part<K, T, Acc>>,
{
    type In = L::In;
    type State = L::State;
    type Out = L::Out;

    #[inline]
    fn on_record(
        &mut self,
        part: L::In,
        state: &mut Option<L::State>,
        scope: &mut Scope<'_, K, L::Out>,
    ) -> Fallible<Wakes> {
        let Self { gate, window } = self;
        if scope.context.time > scope.watermark() || gate.timing.clock == Clock::Processing {
            return window.on_record(part, state, scope);
        }
        gate.pass(part, scope, |part, scope| window.on_record(part, state, scope).map(drop))?;
        Ok(Wakes::Changed)
    }

    fn next_wake(&self, state: &L::State, clock: Clock) -> Option<i64> {
        self.window.next_wake(state, clock)
    }

    fn on_wake(
        &mut self,
        clock: Clock,
        time: i64,
        state: &mut Option<L::State>,
        scope: &mut Scope<'_, K, L::Out>,
    ) -> Fallible {
        self.window.on_wake(clock, time, state, scope)
    }

    fn ends_processing_time(&self) -> bool {
        self.window.ends_processing_time()
    }

    fn layout(&self) -> Option<Layout> {
        self.window.layout()
    }

    fn resume(&mut self, stored: &Layout, watermark: i64) {
        self.window.resume(stored, watermark);
    }
}
