//! The job: it joins orders with their payments into Parquet, and sums those by user into PostgreSQL.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use chainring::aggregate::{Count, Sum};
use chainring::io::{Kafka, Parquet, Postgres};
use chainring::prelude::*;
use serde::{Deserialize, Serialize};

use crate::input::{DISORDER, Order, Payment, TERM};
use crate::servers;

pub const SPENDING_COLUMNS: &str =
    "kind text, customer bigint, opens bigint, closes bigint, settlements bigint, cents bigint";
/// The number of sliding windows that a row of the join is in.
pub const OVERLAP: u64 = 2;
const TEXT_BYTES: usize = 1000;

#[derive(clap::Args)]
pub struct Job {
    /// Names the topics, the table and the folder in the bucket
    name: String,
    /// The job fails when it finds this file, and removes it
    failure: PathBuf,
}

/// An order with a text. The job adds that itself, as the test broker cannot hold much.
#[derive(Clone, Serialize, Deserialize)]
struct Invoice {
    order: Order,
    text: String,
}

/// A row of the join.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Settlement {
    order: u64,
    customer: u64,
    pub cents: Option<u64>,
    /// Shows whether the text has come back from disk as it was.
    text_hash: u64,
}

/// The result of a window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spending {
    pub kind: String,
    customer: u64,
    opens: i64,
    closes: i64,
    pub settlements: u64,
    pub cents: u64,
}

impl Job {
    #[rustfmt::skip] // One operator a line.
    pub fn execute(self, env: Env) -> Fallible {
        let Self { name, failure } = self;
        // The test broker answers an empty fetch at once. Without a pause, the two would take a core.
        let kafka = Kafka::new(servers::broker()?)
            .set("queued.min.messages", "1")
            .set("fetch.queue.backoff.ms", "300");
        let [orders, payments] = servers::topics(&name).map(|topic| kafka.source([topic]).group(&name));
        let orders = orders.json::<Order>().event_time(|it| it.time, Watermarks::bounded(DISORDER));
        let payments = payments.json::<Payment>().event_time(|it| it.time, Watermarks::bounded(DISORDER));
        let lake = Parquet::new(servers::lake(&name))
            .folders_by_time("minute=%Y-%m-%d-%H-%M")
            .success_marker()
            .roll_after(seconds(30));
        // Shorter than the longer outages, so that those restart the job.
        let table = Postgres::new(servers::database()?, &name).retry_for(seconds(15));

        let payments = env.source(payments).name("payments").key_by(|payment| payment.order);
        let settlements = env.source(orders).name("orders")
            .try_map(move |order| match order.id % 101 == 0 && fs::remove_file(&failure).is_ok() {
                true => Err("the soak asked for this failure"),
                false => Ok(invoice(order)),
            }).name("invoice")
            .key_by(|invoice| invoice.order.id)
            .interval_join(payments, 0..=TERM.as_millis() as i64)
            .left_outer(settle).name("join");
        settlements.clone().sink(lake).name("lake");

        let sums = || (Count, Sum(|it: &Settlement| it.cents.unwrap_or(0)));
        let sliding = settlements.clone()
            .key_by(|it| it.customer)
            .window(Sliding::new(minutes(OVERLAP), minutes(1)))
            .aggregate(sums()).name("sliding")
            .map(|window| spending("sliding", window));
        let sessions = settlements
            .key_by(|it| it.customer)
            .window(Session::new(seconds(30)))
            .aggregate(sums()).name("sessions")
            .map(|window| spending("session", window));
        sliding.union(sessions).sink(table).name("table");
        env.execute("soak")?;
        Ok(())
    }
}

fn invoice(order: Order) -> Invoice {
    let mut random = fastrand::Rng::with_seed(order.id);
    Invoice { order, text: (0..TEXT_BYTES).map(|_| random.alphanumeric()).collect() }
}

fn settle(invoice: &Invoice, payment: Option<&Payment>) -> Settlement {
    let mut hasher = DefaultHasher::new();
    invoice.text.hash(&mut hasher);
    Settlement {
        order: invoice.order.id,
        customer: invoice.order.user,
        cents: payment.map(|payment| payment.cents),
        text_hash: hasher.finish(),
    }
}

fn spending(kind: &str, window: Windowed<u64, (u64, u64)>) -> Spending {
    let Windowed { key: customer, start: opens, end: closes, value: (settlements, cents), .. } =
        window;
    Spending { kind: kind.into(), customer, opens, closes, settlements, cents }
}
