//! Sequences of events in each key's records, as Flink's CEP finds them.
//!
//! ```
//! # use chainring::prelude::*;
//! use chainring::pattern::Pattern;
//!
//! let probing = Pattern::begin("small", |(_, cents): &(i64, u32)| *cents < 100)
//!     .followed_by("large", |(_, cents)| *cents > 50_000)
//!     .within(minutes(1));
//!
//! let env = Env::new();
//! let alerts = env
//!     .items([(0, 5), (1_000, 700), (2_000, 90_000), (70_000, 80_000)])
//!     .assign_event_time(|(time, _)| *time, Watermarks::ascending())
//!     .key_by(|_| "one card".to_owned())
//!     .pattern(probing)
//!     .select(|found| (found["small"].1, found["large"].1))
//!     .collect();
//! env.execute("probing")?;
//! assert_eq!(alerts.into_vec(), [(5, 90_000)]);
//! # Ok::<(), chainring::Error>(())
//! ```

mod builder;

use std::sync::Arc;

pub use builder::{AfterMatch, Pattern};
use chainring_operators::keyed::Clock;
pub use chainring_operators::pattern::Match;
use chainring_operators::pattern::{Definition, Matching};
use chainring_plan::TimeUse;

use crate::{Context, Data, DataStream, Fallible, Key, KeyedStream, SideOutput};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Looks for a [`Pattern`] in each key's records, in order of event time.
    ///
    /// A record waits until the watermark reaches it. One that comes behind the watermark is late: it
    /// is counted and dropped.
    #[track_caller]
    pub fn pattern(self, pattern: Pattern<T>) -> PatternStream<K, T> {
        let (pattern, mistake) = pattern.finish();
        if let Some(why) = mistake {
            self.inputs.builder.refuse(why);
        }
        PatternStream { keyed: self, pattern: Arc::new(pattern), late: None }
    }
}

/// A keyed stream with a pattern, which awaits the function for its matches.
///
/// What that emits has the event time at which the match was certain.
#[must_use = "a pattern does nothing until it is given a function"]
pub struct PatternStream<K, T> {
    keyed: KeyedStream<K, T>,
    pattern: Arc<Definition<T>>,
    late: Option<SideOutput<T>>,
}

impl<K: Key, T: Data> PatternStream<K, T> {
    /// Sends late records to a [side output](DataStream::side_output) of the results.
    pub fn late_records(self, side: SideOutput<T>) -> Self {
        Self { late: Some(side), ..self }
    }

    /// Emits one record for each match.
    #[track_caller]
    pub fn select<U: Data>(
        self,
        select: impl Fn(&Match<'_, T>) -> U + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.process(move |_, found, context| {
            context.emit(select(found));
            Ok(())
        })
    }

    /// Calls a function with the key of each match, and the match.
    #[track_caller]
    pub fn process<U: Data, F>(self, on_match: F) -> DataStream<U>
    where
        F: Fn(&K, &Match<'_, T>, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    {
        self.add(on_match, |_, _, _| Ok(()))
    }

    /// The same, with a second function for each partial match whose [time](Pattern::within) is up.
    #[track_caller]
    pub fn process_with_timeouts<U: Data, F, G>(self, on_match: F, on_timeout: G) -> DataStream<U>
    where
        F: Fn(&K, &Match<'_, T>, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
        G: Fn(&K, &Match<'_, T>, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    {
        if self.pattern.matcher.within.is_none() {
            self.keyed.inputs.builder.refuse("a pattern without `within` never times out");
        }
        self.add(on_match, on_timeout)
    }

    #[track_caller]
    fn add<U: Data, F, G>(self, on_match: F, on_timeout: G) -> DataStream<U>
    where
        F: Fn(&K, &Match<'_, T>, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
        G: Fn(&K, &Match<'_, T>, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
    {
        let (Self { keyed, pattern, late }, functions) = (self, Arc::new((on_match, on_timeout)));
        let is_bounded = pattern.matcher.within.is_some();
        if is_bounded {
            keyed.refuse_time_to_live();
        } else if keyed.time_to_live.is_some_and(|it| it.clock == Clock::Event) {
            keyed.inputs.builder.refuse("to bound a pattern in event time, use `within`");
        }
        let open = move |_: &_| Ok(Matching::new(pattern.clone(), functions.clone()));
        let node = keyed.late_node("pattern", late, open).time(TimeUse::EventTime);
        keyed.inputs.then(if is_bounded { node.windowed() } else { node }.with_side_outputs())
    }
}
