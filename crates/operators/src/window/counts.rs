//! Windows over a number of records.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::state::Layout;
use chainring_chain::{Data, END_OF_TIME, Fallible, Key};
use serde::{Deserialize, Serialize};

use super::{Firing, Window, WindowFunction};
use crate::keyed::{Logic, Scope, TimeRules, Wakes};

/// Records that a window shows this rarely are worth putting away in between.
const RARE_SLIDE: i64 = 1024;

/// Fires on every `slide`-th record of a key, over the last `size`.
pub struct Counts<T, F> {
    size: i64,
    slide: i64,
    function: Arc<F>,
    record: PhantomData<fn(T)>,
}

impl<T, F> Counts<T, F> {
    /// Size and slide are positive.
    pub fn new(size: i64, slide: i64, function: Arc<F>) -> Self {
        Self { size, slide, function, record: PhantomData }
    }
}

/// The windows of one key. A key with no window under way has no state.
#[derive(Clone, Serialize, Deserialize)]
pub struct State<A> {
    seen: i64,
    /// The windows that have begun, the next to fire first.
    windows: VecDeque<A>,
    /// Windows that keep their records share those of the first, and are only here: for each, how
    /// many records of either input come before its start.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    tails: VecDeque<[usize; 2]>,
}

fn less([a, b]: [usize; 2], [c, d]: [usize; 2]) -> [usize; 2] {
    [a - c, b - d]
}

impl<T: Data, F> Counts<T, F> {
    /// Begins windows until there are `begun`.
    fn begin<K>(&self, State { windows, tails, .. }: &mut State<F::Acc>, begun: usize)
    where
        F: WindowFunction<K, T>,
    {
        if windows.is_empty() && begun > 0 {
            windows.push_back(self.function.create());
        }
        match windows.front().and_then(|first| self.function.buffered(first)) {
            Some(all) => {
                // Format 1 stored each window's own copy of its records.
                let copies = windows.drain(1..).filter_map(|acc| self.function.buffered(&acc));
                tails.extend(copies.map(|own| less(all, own)));
                tails.resize(begun - 1, all);
            }
            None => windows.resize_with(begun, || self.function.create()),
        }
    }

    /// Lets the next window take the place of the first.
    fn end_first<K>(&self, State { windows, tails, .. }: &mut State<F::Acc>)
    where
        F: WindowFunction<K, T>,
    {
        match tails.pop_front() {
            Some(start) => {
                self.function.evict(&mut windows[0], start);
                tails.iter_mut().for_each(|tail| *tail = less(*tail, start));
            }
            None => drop(windows.pop_front()),
        }
    }
}

impl<K: Key, T: Data, F: WindowFunction<K, T>> Logic<K> for Counts<T, F> {
    type In = T;
    type State = State<F::Acc>;
    type Out = F::Out;

    fn on_record(
        &mut self,
        record: T,
        slot: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible<Wakes> {
        let state = slot.get_or_insert(State { seen: 0, windows: [].into(), tails: [].into() });
        // The windows that end after this record, and begin at or before it.
        let begun = state.seen.saturating_add(self.size) / self.slide - state.seen / self.slide;
        self.begin(state, begun as usize);
        let mut accs = state.windows.iter_mut();
        if let Some(last) = accs.next_back() {
            accs.for_each(|acc| self.function.add(acc, record.clone(), scope.time()));
            self.function.add(last, record, scope.time());
        }
        state.seen += 1;
        if let Some(acc) = state.windows.front_mut().filter(|_| state.seen % self.slide == 0) {
            let start = 0.max(state.seen - self.size);
            let window = Window { start, end: state.seen, firing: Firing::OnTime };
            // As in Flink, where a count window ends at the end of time.
            scope.context.time = END_OF_TIME;
            self.function.fire(scope.key(), window, acc, &mut scope.context)?;
            self.end_first(state);
            if let Some(acc) = state.windows.front_mut().filter(|_| self.slide >= RARE_SLIDE) {
                self.function.put_away(acc);
            }
            slot.take_if(|state| state.windows.is_empty());
        }
        Ok(Wakes::Same)
    }
}

impl<T, F> TimeRules for Counts<T, F> {
    fn layout(&self) -> Option<Layout> {
        Some(Layout::Plain(format!("windows of {} records every {}", self.size, self.slide)))
    }
}
