//! Windows that are aggregated before the shuffle too.

use std::sync::Arc;

use chainring_operators::window::two_stage::{Combine, LateParts, Merging, Part, PartKey};
use chainring_operators::window::{
    Aggregating, Grid, Shape, Single, Sliding as SlidingEngine, Windows,
};
use chainring_plan::Scaling;

use super::functions::aggregate_shortcuts;
use super::{ByTime, Windowed, WindowedStream};
use crate::aggregate::Aggregate;
use crate::builder::StreamNode;
use crate::{Data, DataStream, Key};

impl<K: Key, T: Data> WindowedStream<K, T> {
    /// Also aggregates before the shuffle, so that a hot key does not overload its subtask. It
    /// replaces salting keys by hand. Sessions and calendars refuse it.
    ///
    /// Results and late records are the same as without it, float rounding aside. So is the state:
    /// a savepoint restores with it added or removed, unless it has caught records in flight here.
    /// With evenly spread keys it only costs time.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// let env = Env::new();
    /// let views = env
    ///     .source(Generator::new(1000, |n| n).event_time(|n| *n, Watermarks::ascending()))
    ///     .key_by(|_| "home".to_owned())
    ///     .window(Tumbling::new(minutes(1)))
    ///     .two_stage()
    ///     .count()
    ///     .collect();
    /// env.execute("views")?;
    /// assert_eq!(views.into_vec()[0].value, 1000);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn two_stage(self) -> TwoStage<K, T> {
        let grid = match self.windows.firings.0 {
            Shape::Grid(grid) => grid,
            Shape::Sessions { .. } | Shape::Calendar(_) => {
                let why =
                    "`two_stage` needs tumbling or sliding windows, in no zone whose clocks change";
                self.keyed.inputs.builder.refuse(why);
                Grid::new(1, 1, 0)
            }
        };
        TwoStage { windowed: self, grid }
    }
}

/// Windows that are aggregated in [two stages](WindowedStream::two_stage).
#[must_use = "windows do nothing until they are given a function"]
pub struct TwoStage<K, T> {
    windowed: WindowedStream<K, T>,
    grid: Grid,
}

impl<K: Key, T: Data> TwoStage<K, T> {
    /// Runs an [`Aggregate`]. It adds an operator called `combine` before the shuffle.
    #[track_caller]
    pub fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> DataStream<Windowed<K, A::Out>> {
        let Self { windowed: WindowedStream { keyed, windows, over_all }, grid } = self;
        let (ByTime { firings, timing, late }, aggregate) = (windows, Arc::new(aggregate));
        let merging = Merging(aggregate.clone());

        let (mut unshuffled, selector) = (keyed.inputs, keyed.selector.clone());
        for edge in unshuffled.edges.iter_mut().flatten() {
            (edge.partitioning, edge.code.router) = (None, None);
        }
        let combine = StreamNode::new("combine", move |_| {
            Ok(Combine::new(grid, timing, late, aggregate.clone(), selector.clone()))
        });
        let parts: DataStream<Part<K, T, A::Acc>> =
            unshuffled.then(combine.scaling(Scaling::Inherited));
        let keyed = parts.keyed(Arc::new(PartKey(keyed.selector)));

        let node = if grid.overlaps() {
            let aggregate = Arc::new(merging);
            let open = move |_: &_| Ok(SlidingEngine::new(grid, timing, aggregate.clone()));
            keyed.engine_node("window", LateParts(late), open)
        } else {
            let function = Arc::new(Single(Aggregating(merging)));
            let open = move |_: &_| Ok(Windows::new(Shape::Grid(grid), timing, function.clone()));
            keyed.late_node("window", LateParts(late), open)
        };
        let windows = ByTime::<Part<K, T, A::Acc>> { firings, timing, late: None };
        let node = windows.timed(node);
        WindowedStream { keyed, windows, over_all }.then(node)
    }

    aggregate_shortcuts!();
}
