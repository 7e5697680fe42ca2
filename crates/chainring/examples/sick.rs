//! A payments job with one sickness at a time, to try the web page and the doctor on.
//!
//! ```sh
//! cargo run --release --example sick -- hot-key --ui
//! chainring doctor 127.0.0.1:8081
//! ```
//!
//! It runs until Ctrl-C. Add `-D chainring.ui.tap=true` to look at its records.

use std::hint::black_box;
use std::io::stdin;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{available_parallelism, sleep, spawn};
use std::time::{Duration, Instant, SystemTime};

use chainring::prelude::*;
use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

chainring::use_mimalloc!();

/// Run a payments job that has something wrong with it
#[derive(Parser)]
struct Args {
    sickness: Sickness,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Sickness {
    /// Nothing is wrong
    Healthy,
    /// `enrich` waits 4 ms for a service, in the middle of a chain
    SlowOperator,
    /// `enrich` computes for 2 ms
    HeavyOperator,
    /// The same, in more subtasks than there are cores
    ShortOfCores,
    /// Two thirds of the payments go to one merchant
    HotKey,
    /// The sink takes 5 ms over a record, and holds back two tasks
    SlowSink,
    /// `enrich` has a parallelism of its own, for no reason
    ParallelismBreak,
    /// Chaining is off
    AllUnchained,
    /// A second source falls silent, so no window fires
    IdleSource,
    /// `audit` takes 2 s over its snapshot
    SlowCheckpoint,
    /// The service of `enrich` turns slow after 30 s
    ThroughputDrop,
    /// The state of 5,000 merchants, two of them hot, is five times the memory budget
    Spilling,
    /// `enrich` fails once for each time that you press Enter
    Failure,
    /// `enrich` hangs for ever once you press Enter
    Hang,
    /// Nothing is wrong, and the input ends when you press Enter
    EndOfInput,
    /// Nothing is wrong, with 60 operators
    Large,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    time: i64,
    merchant: String,
    cents: u64,
}

const MERCHANTS: u64 = 50;
const PER_SECOND: f64 = 2000.0;

/// Enter has been pressed, and the job has not acted on it yet.
static ENTER: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    chainring::exit_code(run())
}

fn run() -> chainring::Result<()> {
    let (env, Args { sickness }) = Env::from_args_with(Args::try_parse_from)?;
    let cores = available_parallelism().map_or(1, usize::from);
    let (parallelism, rate) = match sickness {
        Sickness::HeavyOperator => (1, PER_SECOND),
        Sickness::ShortOfCores => (2 * cores, PER_SECOND * cores as f64),
        _ => (2, PER_SECOND),
    };
    env.set("parallelism.default", parallelism).set("execution.checkpointing.interval", "5 s");
    if matches!(sickness, Sickness::Failure | Sickness::Hang | Sickness::EndOfInput) {
        spawn(|| stdin().lines().map_while(Result::ok).for_each(|_| ENTER.store(true, Relaxed)));
    }

    match sickness {
        Sickness::HotKey => hot_key(&env),
        Sickness::SlowSink => slow_sink(&env),
        Sickness::Spilling => spilling(&env),
        Sickness::EndOfInput => end_of_input(&env),
        Sickness::Large => large(&env),
        _ => revenue(&env, sickness, rate),
    }
    env.execute("payments").map(drop)
}

/// `payments -> parse -> enrich -> filter`, then `window -> sink`.
fn revenue(env: &Env, sickness: Sickness, rate: f64) {
    let started = Instant::now();
    let mut enriched = payments(env, "payments", rate)
        .map(|payment| payment)
        .name("parse")
        .try_map(move |payment| {
            match sickness {
                Sickness::SlowOperator => sleep(millis(4)),
                Sickness::ThroughputDrop if started.elapsed() > seconds(30) => sleep(millis(4)),
                Sickness::HeavyOperator | Sickness::ShortOfCores => compute(millis(2)),
                Sickness::Failure if ENTER.swap(false, Relaxed) => {
                    return Err("the service of exchange rates refused the connection");
                }
                Sickness::Hang if ENTER.swap(false, Relaxed) => sleep(Duration::MAX),
                _ => {}
            }
            Ok(payment)
        })
        .name("enrich");
    match sickness {
        Sickness::ParallelismBreak => enriched = enriched.parallelism(3),
        Sickness::AllUnchained => _ = env.disable_operator_chaining(),
        Sickness::IdleSource => enriched = enriched.union(payments(env, "refunds", 1e-6)),
        Sickness::SlowCheckpoint => {
            enriched = enriched.process_checkpointed(|_| Ok(Audit)).name("audit")
        }
        _ => {}
    }
    enriched
        .filter(|payment| payment.cents % 10 != 0)
        .name("filter")
        .key_by_ref(|payment| &payment.merchant)
        .window(Tumbling::new(seconds(5)))
        .sum(|payment| payment.cents)
        .name("window")
        .for_each(drop)
        .name("sink");
}

fn hot_key(env: &Env) {
    payments(env, "payments", PER_SECOND)
        .map(|payment| match payment.cents % 3 {
            0 => payment,
            _ => Payment { merchant: "merchant-17".into(), ..payment },
        })
        .name("parse")
        .key_by_ref(|payment| &payment.merchant)
        .window(Tumbling::new(seconds(5)))
        .sum(|payment| {
            compute(millis(1));
            payment.cents
        })
        .name("score")
        .parallelism(4)
        .for_each(drop)
        .name("sink")
        .parallelism(4);
}

fn slow_sink(env: &Env) {
    payments(env, "payments", PER_SECOND)
        .key_by_ref(|payment| &payment.merchant)
        .count()
        .name("score")
        .rebalance()
        .for_each(|_| sleep(millis(5)))
        .name("sink");
}

/// Keeps 4 kB for each merchant. One of them gets 10% of the payments, and another 5%.
fn spilling(env: &Env) {
    env.set("chainring.memory.budget", "4 mb");
    payments(env, "payments", PER_SECOND)
        .map(|payment| match payment.cents {
            0..1000 => (0, payment),
            1000..1500 => (1, payment),
            _ => (fastrand::u32(2..5000), payment),
        })
        .name("parse")
        .key_by(|(merchant, _)| *merchant)
        .process(|(_, payment), profile: &mut ValueState<String>, context| {
            profile.set(format!("{:4000}", payment.merchant));
            context.emit(payment);
            Ok(())
        })
        .name("profile")
        .for_each(drop)
        .name("sink");
}

fn end_of_input(env: &Env) {
    let (input, amounts) = env.channel(16);
    amounts.name("payments").key_by(|cents| cents % MERCHANTS).count().for_each(drop).name("sink");
    spawn(move || {
        while input.send(fastrand::u64(..10_000)).is_ok() && !ENTER.load(Relaxed) {
            sleep(millis(10));
        }
    });
}

/// Four regions of 10 operators, 5 that they share, and three reports of 5.
fn large(env: &Env) {
    let region = |region: &str| {
        let names =
            ["decode", "validate", "trim", "convert", "mask", "locate", "tag", "rate", "route"];
        steps(payments(env, region, PER_SECOND / 4.0), region, &names)
    };
    let all = ["america", "asia", "oceania"]
        .into_iter()
        .map(region)
        .fold(region("europe"), DataStream::union);
    let all = steps(all, "all", &["merge", "dedupe", "classify", "screen", "stamp"]);
    for (report, length) in [("live", 1), ("recent", 10), ("trend", 60)] {
        let totals = all
            .clone()
            .key_by_ref(|payment| &payment.merchant)
            .window(Tumbling::new(seconds(length)))
            .sum(|payment| payment.cents)
            .name(report);
        steps(totals, report, &["rank", "label", "format"])
            .for_each(drop)
            .name(format!("{report}-sink"));
    }
}

/// A row of operators of differing cost.
fn steps<T: chainring::Data>(stream: DataStream<T>, prefix: &str, names: &[&str]) -> DataStream<T> {
    names.iter().fold(stream, |stream, name| {
        let cost = Duration::from_micros(name.len().pow(2) as u64 / 4);
        stream.inspect(move |_| compute(cost)).name(format!("{prefix}-{name}"))
    })
}

/// Each payment has the time at which it was due, so event time falls behind when the job does.
fn payments(env: &Env, name: &str, rate: f64) -> DataStream<Payment> {
    let start = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
    let payment = move |number: u64| {
        let mut random = fastrand::Rng::with_seed(number);
        Payment {
            time: start + (number as f64 * 1000.0 / rate) as i64,
            merchant: format!("merchant-{}", random.u64(..MERCHANTS)),
            cents: random.u64(..10_000),
        }
    };
    let source = Generator::endless(payment).rate(rate);
    env.source(source.event_time(|payment| payment.time, Watermarks::bounded(seconds(1))))
        .name(name)
}

/// Keeps a core busy.
fn compute(time: Duration) {
    let start = Instant::now();
    while black_box(start.elapsed()) < time {}
}

/// Stands in for a function that hands its log to another system before each checkpoint.
struct Audit;

impl Process<Payment> for Audit {
    type Out = Payment;

    fn process(&mut self, payment: Payment, context: &mut Context<'_, Payment>) -> Fallible {
        context.emit(payment);
        Ok(())
    }
}

impl Checkpointed for Audit {
    type Item = ();

    fn snapshot(&mut self) -> Fallible<Vec<()>> {
        sleep(seconds(2));
        Ok(Vec::new())
    }

    fn restore(&mut self, _: Vec<()>) -> Fallible {
        Ok(())
    }
}
