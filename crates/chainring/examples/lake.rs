//! Lands a Kafka topic in a data lake: Parquet on S3, in folders by hour and country, with a
//! `_SUCCESS` in each hour that is complete.
//!
//! ```sh
//! export AWS_REGION=eu-west-1 AWS_ACCESS_KEY_ID=... AWS_SECRET_ACCESS_KEY=...
//! KAFKA=localhost:9092 LAKE=s3://my-bucket/lake \
//!     cargo run --release --features kafka,parquet,s3 --example lake -- \
//!     --checkpoint-dir s3://my-bucket/jobs/lake
//! duckdb -c "SELECT country, sum(total) FROM 's3://my-bucket/lake/purchases/**/*.parquet' GROUP BY 1"
//! ```
//!
//! Kill it at any moment and start it again, on any machine: every purchase is there once. Messages
//! that are no purchase go to `rejected`, with their offset and the reason.

use std::env::var;

use chainring::io::{Compression, Kafka, Parquet};
use chainring::prelude::*;
use serde::{Deserialize, Serialize};

chainring::use_mimalloc!();

#[derive(Clone, Serialize, Deserialize)]
struct Purchase {
    id: u64,
    time: Timestamp,
    country: Option<String>,
    total: f64,
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    product: String,
    count: u32,
}

fn main() -> std::process::ExitCode {
    chainring::exit_code(run())
}

fn run() -> chainring::Result {
    let env = Env::from_args()?;
    let setting = |name| var(name).map_err(|_| format!("set the variable {name}"));
    let lake = setting("LAKE")?;

    let topic =
        Kafka::new(setting("KAFKA")?).source(["purchases"]).json::<Purchase>().group("lake");
    let watermarks = Watermarks::bounded(minutes(1)).idle_after(minutes(1));
    let purchases = env.source(topic.event_time(|purchase| purchase.time, watermarks)).uid("topic");
    let rejected = purchases.errors();

    let table = Parquet::new(format!("{lake}/purchases"))
        .folders_by_time("date=%Y-%m-%d/hour=%H")
        .folders_by_fields(["country"])
        .success_marker()
        .decimal("total", 12, 2)
        .compression(Compression::Zstd);
    let in_cents = |it: Purchase| Purchase { total: (it.total * 100.0).round() / 100.0, ..it };
    purchases.map(in_cents).sink(table).uid("table");
    rejected.sink(JsonLines::new(format!("{lake}/rejected"))).uid("rejected");
    env.execute("lake")?;
    Ok(())
}
