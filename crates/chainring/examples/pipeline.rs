//! The typical job: JSON orders from Kafka, revenue per country and minute into PostgreSQL.
//!
//! ```sh
//! psql "$DATABASE_URL" -c 'CREATE TABLE revenue (country text, minute timestamptz, cents bigint)'
//! KAFKA=localhost:9092 cargo run --release --features kafka,postgres --example pipeline -- \
//!     --checkpoint-dir checkpoints
//! ```
//!
//! Kill it at any moment and start it again: every order is counted once.

use std::env::var;

use chainring::io::{Kafka, Postgres};
use chainring::prelude::*;
use serde::{Deserialize, Serialize};

chainring::use_mimalloc!();

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    time: Timestamp,
    country: String,
    cents: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Revenue {
    country: String,
    minute: i64,
    cents: u64,
}

fn main() -> std::process::ExitCode {
    chainring::exit_code(run())
}

#[rustfmt::skip] // One operator a line.
fn run() -> chainring::Result {
    let env = Env::from_args()?;
    let setting = |name| var(name).map_err(|_| format!("set the variable {name}"));
    let orders = Kafka::new(setting("KAFKA")?).source(["orders"]).json::<Order>().group("revenue");
    let watermarks = Watermarks::bounded(seconds(5)).idle_after(minutes(1));

    env.source(orders.event_time(|order| order.time, watermarks)).name("orders")
        .key_by_ref(|order| &order.country)
        .window(Tumbling::new(minutes(1)))
        .sum(|order| order.cents).name("revenue")
        .map(|sum| Revenue { country: sum.key, minute: sum.start, cents: sum.value })
        .sink(Postgres::new(setting("DATABASE_URL")?, "revenue")).name("table");
    env.execute("revenue")?;
    Ok(())
}
