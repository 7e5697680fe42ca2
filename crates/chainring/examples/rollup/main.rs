//! A count and a sum for each key and window, over CSV or JSON Lines files or Kafka topics.
//!
//! ```sh
//! cargo run --release --example rollup -- trips.csv \
//!     --time pickup --key pickup_borough --sum total --window 1h --out-of-order 2h
//! ```

#[cfg(any(feature = "kafka", feature = "postgres"))]
mod address;
mod args;
mod input;
mod output;
mod total;

use std::process::ExitCode;

use args::Args;
use chainring::Outcome;
use chainring::aggregate::Count;
use chainring::prelude::*;
use clap::Parser;
use output::Line;
use total::Total;

chainring::use_mimalloc!();

fn main() -> ExitCode {
    chainring::exit_code(run())
}

#[rustfmt::skip] // One operator a line.
fn run() -> chainring::Result {
    let (env, args) = Env::from_args_with(Args::try_parse_from)?;
    let lines = input::read(&env, &args)?
        .map(|row| (row.key, row.value.map_or(0.0, f64::from))).name("extract")
        .key_by_ref(|(key, _)| key)
        .window(Sliding::new(args.window, args.slide.unwrap_or(args.window)).in_zone(&args.time_zone))
        .aggregate((Count, Total)).name("rollup")
        .try_map(Line::try_from).name("format");
    output::write(lines, args.output.as_deref())?;

    let report = env.execute("rollup")?;
    if !matches!(report.outcome, Some(Outcome::OutputClosed | Outcome::AlreadyFinished)) {
        report_late(report.operator("rollup").map_or(0, |window| window.late_records));
    }
    Ok(())
}

fn report_late(count: u64) {
    let records = if count == 1 { "record was" } else { "records were" };
    let advice = if count == 0 { "" } else { "; a longer --out-of-order would wait for more" };
    chainring::remark(format_args!("{count} {records} late{advice}"));
}
