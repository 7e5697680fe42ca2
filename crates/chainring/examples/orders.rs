//! Revenue per country over the last five minutes, every minute, from generated JSON orders.
//!
//! ```sh
//! cargo run --release --example orders
//! cargo run --release --example orders -- -p 2 --explain
//! ```

use chainring::aggregate::{Count, Sum};
use chainring::io::from_json;
use chainring::prelude::*;
use serde::{Deserialize, Serialize};

chainring::use_mimalloc!();

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    time: i64,
    country: String,
    cents: u64,
    paid: bool,
}

fn main() -> std::process::ExitCode {
    chainring::exit_code(run())
}

#[rustfmt::skip] // One operator a line.
fn run() -> chainring::Result {
    let env = Env::from_args()?;
    env.source(Generator::new(3_000_000, order_as_json)).name("orders")
        .try_map(|json| from_json::<Order>(&json)).name("parse")
        .assign_event_time(|order| order.time, Watermarks::bounded(seconds(2)))
        .filter(|order| order.paid).name("paid")
        .key_by_ref(|order| &order.country)
        .window(Sliding::new(minutes(5), minutes(1)))
        .aggregate((Count, Sum(|order: &Order| order.cents))).name("revenue")
        .map(describe)
        .sink(TextLines::stdout()).name("stdout");

    env.set("chainring.show-plan", true);
    env.execute("revenue")?;
    Ok(())
}

fn describe(window: Windowed<String, (u64, u64)>) -> String {
    let (end, (orders, cents)) = (Timestamp::from_millis(window.end), window.value);
    format!("{end} {} {orders:>7} orders {:>12.2}", window.key, cents as f64 / 100.0)
}

/// Ten thousand orders a second from noon on, up to a second out of order.
fn order_as_json(number: u64) -> String {
    const NOON: u64 = 1_767_268_800_000;
    let mut random = fastrand::Rng::with_seed(number);
    let time = NOON + number / 10 + random.u64(..1000);
    let country = ["BR", "DE", "JP"][random.usize(..3)];
    let (cents, paid) = (random.u64(100..20_000), random.u8(..10) > 0);
    format!(r#"{{"time":{time},"country":"{country}","cents":{cents},"paid":{paid}}}"#)
}
