//! SQL, through the Rust API. The tests of the `chainring` command have scripts and files.

mod conformance;
mod functions;
mod mistakes;
mod time;

use chainring::prelude::*;
use chainring::sql::{RowKind, Sql};
use chainring::testing::Harness;
use chainring::{Input, Results};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    k: String,
    n: i64,
    second: i64,
}

/// A job with the table `events (k, n, second, ts)`, which the test feeds. Its watermark is the
/// latest time.
fn fed(settings: &[(&str, &str)]) -> (Env, Sql, Feed) {
    let env = Env::new();
    settings.iter().for_each(|(key, value)| _ = env.set(key, value));
    let (input, events) = env.channel::<Event>(64);
    let events = events.assign_event_time(|it| it.second * 1000, Watermarks::bounded(millis(0)));
    let mut sql = env.sql();
    sql.table_with_time("events", events, "ts").unwrap();
    (env, sql, Feed(input))
}

struct Feed(Input<Event>);

impl Feed {
    /// Each event gets a step of its own.
    fn send(&self, job: &mut Harness, events: &[(&str, i64, i64)]) {
        for &(k, n, second) in events {
            self.0.send(Event { k: k.into(), n, second }).unwrap();
            job.step().unwrap();
        }
    }
}

/// The changes to a result with a text and a number, since the last call, as in `+I a 1`.
fn changes(results: &mut Results<(RowKind, (String, i64))>) -> Vec<String> {
    results.ready().into_iter().map(|(kind, (k, n))| format!("{} {k} {n}", kind.as_str())).collect()
}
