//! Each shop's revenue, minute by minute. `cargo run -- --help` lists the flags.

use std::process::ExitCode;

use chainring::prelude::*;
use serde::{Deserialize, Serialize};

chainring::use_mimalloc!();

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    /// Milliseconds since the epoch.
    time: i64,
    shop: String,
    cents: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Revenue {
    shop: String,
    minute: Timestamp,
    cents: u64,
}

fn main() -> ExitCode {
    // The exit code tells a supervisor whether a restart may cure a failure.
    chainring::exit_code(run())
}

fn run() -> Fallible {
    let env = Env::from_args()?;

    // To read files, use `Csv::<Sale>::new("sales/*.csv")`. For a job that runs on, to watch with
    // `--ui`, use `Generator::endless(made_up_sale).rate(1000.0)`.
    let sales = Generator::new(180_000, made_up_sale)
        .event_time(|sale| sale.time, Watermarks::bounded(seconds(5)));
    revenue(env.source(sales).name("sales")).print();

    env.execute(env!("CARGO_PKG_NAME"))?;
    Ok(())
}

/// The job without its source and sink, so that a test can supply its own.
fn revenue(sales: DataStream<Sale>) -> DataStream<Revenue> {
    sales
        .key_by_ref(|sale| &sale.shop)
        .window(Tumbling::new(minutes(1)))
        .sum(|sale| sale.cents)
        .name("revenue")
        .map(|window| Revenue {
            shop: window.key,
            minute: window.start.into(),
            cents: window.value,
        })
}

fn made_up_sale(number: u64) -> Sale {
    const NEW_YEAR_2026: i64 = 1_767_225_600_000;
    Sale {
        time: NEW_YEAR_2026 + number as i64,
        shop: ["Lisbon", "Osaka", "Quito"][number as usize % 3].to_owned(),
        cents: 100 + number * 37 % 1901,
    }
}

#[cfg(test)]
mod tests {
    use chainring::testing::Harness;

    use super::*;

    #[test]
    fn a_minute_is_reported_once_the_watermark_passes_it() -> Fallible {
        let env = Env::new();
        let (sales, stream) = env.channel(16);
        let mut results = revenue(stream).collect();
        let mut job = Harness::new(env)?.restore_after_every_step();

        for (time, cents) in [(1_000, 250), (59_000, 100), (61_000, 999)] {
            let shop = "Osaka".to_owned();
            sales.send_at(Sale { time, shop, cents }, time)?;
        }
        job.step()?;
        assert_eq!(results.ready(), []);

        sales.watermark(60_000)?;
        job.step()?;
        let first_minute = Revenue {
            shop: "Osaka".to_owned(),
            minute: Timestamp::from_millis(0),
            cents: 350,
        };
        assert_eq!(results.ready(), [first_minute]);
        Ok(())
    }
}
