//! A use of every public item, which passes by compiling.
//!
//! A change that needs an edit here breaks somebody's job. Make it only where users gain, and put
//! the upgrade step in `CHANGELOG.md`. Keep no old form of an item just to spare this test.
//!
//! Results have their types written out, and generic functions have no more bounds than the API
//! asks for, so that a changed type or a new bound is an error too.

#![allow(dead_code, reason = "nothing here runs")]

mod connectors;
mod enrichment;
mod extension;
mod formats;
mod functions;
#[cfg(all(feature = "kafka", feature = "postgres"))]
mod kafka_postgres;
mod patterns;
mod running;
#[cfg(feature = "sql")]
mod sql;
mod state;
mod streams;
mod triggers;
mod windows;

use std::fmt::{Debug, Display};
use std::hash::Hash;

/// A value of the type that is asked for.
fn any<T>() -> T {
    unreachable!("nothing here runs")
}

/// The value has exactly this type.
fn is<T>(_: T) {}

/// Each type has the traits. Type parameters that the traits mention are listed first.
macro_rules! have {
    ($(<$($parameter:ident),+>)? [$($bounds:tt)*]: $($type:ty),+) => {{
        fn check<Each: $($bounds)*, $($($parameter),+)?>() {}
        have!(@each [$($($parameter),+)?] $($type),+);
    }};
    (@each [$($parameter:ident),*] $type:ty $(, $rest:ty)*) => {
        check::<$type, $($parameter),*>();
        have!(@each [$($parameter),*] $($rest),*);
    };
    (@each $parameters:tt) => {};
}

use have;

trait Value: Clone + Debug + Eq + Send + Sync {}
impl<T: Clone + Debug + Eq + Send + Sync> Value for T {}

trait Shared: Clone + Debug + Send + Sync {}
impl<T: Clone + Debug + Send + Sync> Shared for T {}

trait Failure: std::error::Error + Display + Send + Sync + 'static {}
impl<T: std::error::Error + Send + Sync + 'static> Failure for T {}

fn data_and_keys<T, K>()
where
    T: Clone + Send + Sync + serde::Serialize + serde::de::DeserializeOwned + 'static,
    K: chainring::Data + Hash + Eq,
{
    have!([chainring::Data]: T);
    have!([chainring::Key]: K);
}

#[expect(unused_imports, reason = "the names are the point")]
mod prelude {
    use chainring::prelude::{
        Aggregate, Calendar, Calls, Checkpointed, Context, Csv, Data, DataStream, Either, Env,
        Fallible, Firing, Generator, JsonLines, Key, KeyedContext, KeyedProcess, KeyedStream,
        ListState, MapState, Process, Session, SideOutput, Sliding, SourceExt, Subtask, TextLines,
        Timer, Timestamp, Tumbling, ValueState, Watermarks, Window, Windowed, days, hours, millis,
        minutes, seconds,
    };
    #[cfg(feature = "mimalloc")]
    use chainring::use_mimalloc;
}
