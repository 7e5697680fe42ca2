//! Which logic runs a window. It is chosen by type, so that a job compiles only the one it uses.

use std::sync::Arc;

use chainring_operators::keyed::Clock;
use chainring_operators::window::{
    Aggregating, Counts, Shape, Single, Sliding as SlidingEngine, Timing, WindowFunction, Windows,
};
use chainring_plan::{Category, TimeUse};

use crate::aggregate::Aggregate;
use crate::builder::StreamNode;
use crate::{Data, Key, KeyedStream, SideOutput};

/// Marks windows over time, of records `T`.
pub struct ByTime<T> {
    pub(super) shape: Shape,
    pub(super) timing: Timing,
    pub(super) late: Option<SideOutput<T>>,
}

/// Marks windows over a number of records.
pub struct ByCount {
    pub(super) size: i64,
    pub(super) slide: i64,
}

/// [`ByTime`] or [`ByCount`].
#[expect(private_bounds, reason = "it is sealed")]
pub trait WindowKind<T>: Build<T> {}

impl<T: Data> WindowKind<T> for ByTime<T> {}
impl<T: Data> WindowKind<T> for ByCount {}

pub(super) trait Build<T> {
    /// Whether windows merge, and their accumulators with them.
    fn merges(&self) -> bool {
        false
    }

    #[track_caller]
    fn node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl WindowFunction<K, T>,
    ) -> StreamNode;

    #[track_caller]
    fn aggregate_node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl Aggregate<T>,
    ) -> StreamNode {
        self.node(keyed, Single(Aggregating(function)))
    }
}

impl<T: Data> Build<T> for ByCount {
    fn node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl WindowFunction<K, T>,
    ) -> StreamNode {
        let (&Self { size, slide }, function) = (self, Arc::new(function));
        keyed.node("window", move |_| Ok(Counts::new(size, slide, function.clone())))
    }
}

impl<T> ByTime<T> {
    pub(super) fn timed(&self, node: StreamNode) -> StreamNode {
        let node = node.windowed();
        if self.timing.clock == Clock::Event { node.time(TimeUse::EventTime) } else { node }
    }
}

impl<T: Data> Build<T> for ByTime<T> {
    fn merges(&self) -> bool {
        matches!(self.shape, Shape::Sessions { .. })
    }

    fn node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl WindowFunction<K, T>,
    ) -> StreamNode {
        let (&Self { shape, timing, late }, function) = (self, Arc::new(function));
        let open = move |_: &_| Ok(Windows::new(shape, timing, function.clone()));
        self.timed(keyed.late_node("window", late, open))
    }

    fn aggregate_node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl Aggregate<T>,
    ) -> StreamNode {
        let node = match *self {
            Self { shape: Shape::Grid(grid), timing, late } if grid.overlaps() => {
                let aggregate = Arc::new(function);
                let open = move |_: &_| Ok(SlidingEngine::new(grid, timing, aggregate.clone()));
                self.timed(keyed.engine_node("window", late, open))
            }
            _ => self.node(keyed, Single(Aggregating(function))),
        };
        // If late records matter, a first stage would have to forward every record.
        let is_commutative = !self.merges() && self.timing.lateness == 0 && self.late.is_none();
        if is_commutative { node.category(Category::CommutativeWindow) } else { node }
    }
}
