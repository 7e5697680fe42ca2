//! Which logic runs a window. It is chosen by type, so that a job compiles only the one it uses.

use std::sync::Arc;

use chainring_operators::keyed::Clock;
use chainring_operators::window::trigger::{self, OnClose, Trigger};
use chainring_operators::window::{
    self as operators, Aggregating, Assignment, Counts, Evictor, Shape, Single,
    Sliding as SlidingEngine, Timing, WindowFunction, Windows,
};
use chainring_plan::{Category, TimeUse};

use crate::aggregate::Aggregate;
use crate::builder::StreamNode;
use crate::{Data, Key, KeyedStream, SideOutput};

/// Marks windows over time, of records `T`. `F` says when they fire.
pub struct ByTime<T, F = Untriggered> {
    pub(super) firings: F,
    pub(super) timing: Timing,
    pub(super) late: Option<SideOutput<T>>,
}

/// Marks windows that go by time alone, and fire when they close.
pub struct Untriggered(pub(super) Shape);

/// Marks windows of records `T` that fire when the [`Trigger`] `G` says so.
pub struct Triggered<T, G> {
    pub(super) assignment: Assignment<T>,
    /// The longest that a session may be.
    pub(super) longest: Option<i64>,
    pub(super) trigger: Arc<G>,
}

impl<T> Triggered<T, OnClose> {
    pub(super) fn on_close(assignment: Assignment<T>) -> Self {
        Self { assignment, longest: None, trigger: Arc::new(OnClose) }
    }
}

/// [`Untriggered`] or [`Triggered`].
#[expect(private_bounds, reason = "it is sealed")]
pub trait Firings<T>: Assigned<T> {}

impl<T> Firings<T> for Untriggered {}
impl<T, G> Firings<T> for Triggered<T, G> {}

pub(super) trait Assigned<T> {
    /// The windows, and the longest that a session may be.
    fn windows(&self) -> (Assignment<T>, Option<i64>);

    fn is_global(&self) -> bool {
        matches!(self.windows().0, Assignment::Global)
    }
}

impl<T> Assigned<T> for Untriggered {
    fn windows(&self) -> (Assignment<T>, Option<i64>) {
        (Assignment::Shape(self.0.clone()), None)
    }
}

impl<T, G> Assigned<T> for Triggered<T, G> {
    fn windows(&self) -> (Assignment<T>, Option<i64>) {
        (self.assignment.clone(), self.longest)
    }
}

/// Marks windows `W` from which [evictors](Evictor) remove records `T`.
pub struct Evicting<T, W> {
    pub(super) windows: W,
    /// The one that runs before the function, and the one after it.
    pub(super) evictors: [Option<Arc<dyn Evictor<T>>>; 2],
}

/// Marks windows over a number of records.
pub struct ByCount {
    pub(super) size: i64,
    pub(super) slide: i64,
}

/// [`ByTime`], [`ByCount`] or [`Evicting`].
#[expect(private_bounds, reason = "it is sealed")]
pub trait WindowKind<T>: Build<T> {}

impl<T: Data> WindowKind<T> for ByTime<T> {}
impl<T: Data, G: Trigger<T>> WindowKind<T> for ByTime<T, Triggered<T, G>> {}
impl<T: Data> WindowKind<T> for ByCount {}
impl<T: Data, W: WindowKind<T>> WindowKind<T> for Evicting<T, W> {}

/// Windows over time that have no evictor yet.
#[diagnostic::on_unimplemented(
    note = "for an evictor before the function and one after it, use `evict_around`",
    note = "in place of a count window, use `Global` with a `CountTrigger`"
)]
pub trait Unevicted<T>: WindowKind<T> {}

impl<T, F> Unevicted<T> for ByTime<T, F> where Self: WindowKind<T> {}

pub(super) trait Build<T> {
    /// Whether windows merge, and their accumulators with them.
    fn merges(&self) -> bool {
        false
    }

    /// Whether each window has one firing, whatever happens.
    fn fires_once(&self) -> bool {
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
    fn fires_once(&self) -> bool {
        true
    }

    fn node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl WindowFunction<K, T>,
    ) -> StreamNode {
        let (&Self { size, slide }, function) = (self, Arc::new(function));
        keyed.node("window", move |_| Ok(Counts::new(size, slide, function.clone())))
    }
}

impl<T, F> ByTime<T, F> {
    pub(super) fn timed(&self, node: StreamNode) -> StreamNode {
        let node = node.windowed();
        if self.timing.clock == Clock::Event { node.time(TimeUse::EventTime) } else { node }
    }
}

impl<T: Data> Build<T> for ByTime<T> {
    fn merges(&self) -> bool {
        self.firings.0.merges()
    }

    fn node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl WindowFunction<K, T>,
    ) -> StreamNode {
        let (shape, timing, function) = (self.firings.0.clone(), self.timing, Arc::new(function));
        let open = move |_: &_| Ok(Windows::new(shape.clone(), timing, function.clone()));
        self.timed(keyed.late_node("window", self.late, open))
    }

    fn aggregate_node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl Aggregate<T>,
    ) -> StreamNode {
        let node = match *self {
            Self { firings: Untriggered(Shape::Grid(grid)), timing, late } if grid.overlaps() => {
                let aggregate = Arc::new(function);
                let open = move |_: &_| Ok(SlidingEngine::new(grid, timing, aggregate.clone()));
                self.timed(keyed.engine_node("window", late, open))
            }
            _ => self.node(keyed, Single(Aggregating(function))),
        };
        // If late records matter, a first stage would have to forward every record.
        let is_commutative = matches!(self.firings.0, Shape::Grid(_))
            && self.timing.lateness == 0
            && self.late.is_none();
        if is_commutative { node.category(Category::CommutativeWindow) } else { node }
    }
}

impl<T: Data, G: Trigger<T>> Build<T> for ByTime<T, Triggered<T, G>> {
    fn merges(&self) -> bool {
        self.firings.assignment.merges()
    }

    fn node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl WindowFunction<K, T>,
    ) -> StreamNode {
        let (windows, timing) = (self.firings.windows(), self.timing);
        let (trigger, function) = (self.firings.trigger.clone(), Arc::new(function));
        let time = match trigger.check() {
            Ok(Some(Clock::Event)) => TimeUse::EventTime,
            _ => TimeUse::Timers,
        };
        let node = keyed.late_node("window", self.late, move |_| {
            Ok(trigger::Triggered::new(windows.clone(), timing, trigger.clone(), function.clone()))
        });
        if self.firings.is_global() { node.time(time) } else { self.timed(node.time(time)) }
    }
}

impl<T: Data, W: WindowKind<T>> Build<T> for Evicting<T, W> {
    fn merges(&self) -> bool {
        self.windows.merges()
    }

    fn node<K: Key>(
        &self,
        keyed: &KeyedStream<K, T>,
        function: impl WindowFunction<K, T>,
    ) -> StreamNode {
        self.windows.node(keyed, operators::Evicting { function, evictors: self.evictors.clone() })
    }
}
