//! The jobs that the cluster tests run.

mod hoard;
mod sequences;
mod troubles;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::task::Poll;
use std::{future, thread};

use chainring::prelude::*;
use clap::Parser;
use serde_json::{Value, json};

#[derive(Parser)]
enum Trial {
    /// Every kind of operator and edge. The output does not depend on plan, timing or restarts.
    Everything {
        output: PathBuf,
        rate: Option<f64>,
    },
    /// Keeps about 2 kB of state for each key.
    Hoard {
        output: PathBuf,
        keys: u64,
        rate: Option<f64>,
    },
    /// Copies the lines of the files that appear in a directory.
    Follow {
        input: PathBuf,
        output: PathBuf,
    },
    /// Counts the times in the files that appear in a directory, by the second, behind a `key_by`.
    CountTimes {
        input: PathBuf,
        output: PathBuf,
    },
    /// Writes 600 numbers, a second apart, into marked folders by minute and by a field.
    Folders {
        output: PathBuf,
    },
    /// Fails in the ways that files in its working directory ask for.
    Fragile,
    /// Fails to commit for a snapshot that is taken while the file `jam` exists.
    Jammed,
    /// Fails at this step, as it would again after a restart.
    Doomed {
        step: troubles::Step,
    },
    Endless,
    Slow,
    Panic,
    /// Builds another job in a worker than in the client.
    Fickle,
    /// Gives a record one key where it is sent, and another where it arrives.
    RestlessKeys,
    InProcess,
    /// Executes two jobs, one after the other.
    Twice,
    /// Sends records that only a self-describing codec can carry.
    Shapeless {
        output: PathBuf,
    },
}

fn main() -> chainring::Result {
    println!("main prints before the job is built");
    let (env, trial) = Env::from_args_with(Trial::try_parse_from)?;
    let few = || env.source(Generator::new(10, |n| n));
    match trial {
        Trial::Everything { output, rate } => everything(&env, &output, rate),
        Trial::Hoard { output, keys, rate } => hoard::hoard(&env, &output, keys, rate),
        Trial::Follow { input, output } => {
            let lines = env.source(TextLines::new(input).follow(millis(200)));
            lines.sink(TextLines::new(output).roll_after(millis(1)));
        }
        Trial::CountTimes { input, output } => {
            let files = JsonLines::<i64>::new(input).follow(millis(100));
            let times = env.source(files.event_time(|time| *time, Watermarks::ascending()));
            let shuffled = times.key_by(|time| time % 10).reduce(|_, time| time);
            let counts = shuffled.window_all(Tumbling::new(seconds(1))).count().name("count");
            counts.map(|it| it.value).sink(JsonLines::new(output).roll_after(millis(1)));
        }
        Trial::Folders { output } => {
            let numbers = Generator::new(600, |n| n).rate(40.0);
            let timed = numbers.event_time(|n| *n as i64 * 1000, Watermarks::ascending());
            let files =
                JsonLines::new(output).folders_by_time("%F-%H%M").folders_by_fields(["odd"]);
            env.source(timed).map(|n| json!({"n": n, "odd": n % 2})).sink(files.success_marker());
        }
        Trial::Fragile => troubles::fragile(&env),
        Trial::Jammed => troubles::jammed(&env),
        Trial::Doomed { step } => troubles::doomed(&env, step),
        Trial::Endless => {
            let numbers = env.source(Generator::endless(|n| n).rate(10.0));
            numbers.key_by(|n| n % 7).count().for_each(drop);
        }
        Trial::Slow => {
            let numbers = env.source(Generator::endless(|n| n)).map(|n| n + 1).name("parse");
            let look_up = |calls: &mut chainring::metrics::Counter, n| {
                calls.add(1);
                thread::sleep(millis(5));
                Ok(n)
            };
            let looked_up = numbers.map_with(|it| Ok(it.counter("calls")), look_up).name("lookup");
            looked_up.map(|n| n / 2).name("format").for_each(drop);
        }
        Trial::Panic => {
            let numbers = few().inspect(|n| println!("record {n} is printed"));
            numbers.for_each(|n| assert!(n < 7, "seven is too many")).name("judge");
        }
        Trial::Fickle => {
            let name = std::env::var("ONLY_THE_CLIENT_HAS_THIS").unwrap_or("other".into());
            few().for_each(drop).name(name);
        }
        Trial::RestlessKeys => {
            let numbers = env.source(Generator::new(1000, |n| n));
            numbers.key_by(|n| (*n, std::process::id())).count().name("tally").for_each(drop);
        }
        Trial::Twice => {
            let (first, _) = Env::from_args_with(Trial::try_parse_from)?;
            first.source(Generator::new(1, |n| n)).for_each(drop);
            first.execute("first")?;
            few().for_each(drop);
        }
        Trial::InProcess => drop(env.iter([1]).name("feed").collect()),
        Trial::Shapeless { output } => {
            let values = few().map(|n| json!({"n": [n, null, "x"]})).name("shape");
            values.rebalance().sink(JsonLines::<Value>::new(output));
        }
    }
    env.execute("trial").map(drop)
}

/// What made it, and two numbers.
type Row = (String, u64, u64);

fn everything(env: &Env, output: &Path, rate: Option<f64>) {
    const ODD: SideOutput<u64> = SideOutput::new("odd");
    let row = |from: &'static str| move |(a, b): (u64, u64)| -> Row { (from.to_owned(), a, b) };

    let generator = Generator::new(20_000, |n| n).rate(rate.unwrap_or(1e9));
    let numbers = env.source(generator.event_time(|n| *n, Watermarks::ascending())).uid("numbers");
    let even = numbers.process(|n, out| {
        if n % 2 == 0 {
            out.emit(n)
        } else {
            out.emit_to(ODD, n)
        }
        Ok(())
    });
    let odd = even.side_output(ODD);
    let replies =
        odd.clone().rescale().async_map(Calls::unordered(64), answer_later).uid("replies");

    // It ends long before the rest, so a restore finds it finished.
    let early = env.items([1u64 << 40]).uid("early");
    let early = early.assign_event_time(|n| *n, Watermarks::ascending()).uid("early-time");
    let windows = even.clone().union(early).key_by(|n| n % 5).window(Tumbling::new(millis(100)));
    let sums = windows.sum(|n| *n).uid("sums").map(|it| (it.key, it.value));

    // The rules hold the watermark back until they have all come, so timers see them all.
    let rules = env.items([3u64, 4]).uid("rules");
    let learn = |rules: &mut BTreeSet<u64>, rule| _ = rules.insert(rule);
    let ruled = odd.key_by(|n| n / 50).with_broadcast(rules, learn).process_with_timers(
        |n, _, sum: &mut ValueState<u64>, context| {
            *sum.or_default() += n;
            context.set_timer(Timer::Event((n / 50 * 50 + 49) as i64));
            Ok(())
        },
        |_, rules, sum, context| {
            context.emit((*sum.or_default(), rules.iter().product()));
            sum.clear();
            Ok(())
        },
    );

    let timely = sequences::rows(env, even.clone());
    let spread = even.partition_custom(|n, width| *n as usize % width);
    let both = spread.connect(replies.shuffle()).map(|n| (n, 0), |n| (n, 1));
    let rows = sums.map(row("window")).union(ruled.uid("ruled").map(row("timer")).global());
    let rows = rows.union(both.map(row("both")).rebalance()).union(timely);
    rows.sink(JsonLines::new(output).roll_after(millis(1))).uid("out");
}

/// Has to be woken before it answers.
async fn answer_later(n: u64) -> Fallible<u64> {
    let mut asked = false;
    let ask = future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut asked, true) { Poll::Ready(()) } else { Poll::Pending }
    });
    ask.await;
    Ok(n * 3)
}
