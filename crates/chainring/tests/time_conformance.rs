//! Plays each script of the event-time corpora through the public API, and compares with Flink.

mod corpus;
#[path = "corpus/time_jobs.rs"]
mod time_jobs;

use chainring::Input;
use chainring::prelude::*;
use chainring::testing::Harness;
use time_jobs::{Case, Event, MODES, Mode, Observer, Outcome, Step, build};

fn play(case: &Case, mode: Mode) -> chainring::Result<Outcome> {
    let (env, is_join) = (Env::new(), case.job.kind.ends_with("join"));
    env.set("chainring.batch-size", mode.batch_size);
    env.set("pipeline.operator-chaining.enabled", mode.chained);
    if mode.spills {
        env.set("chainring.memory.budget", "1k");
    }
    let capacity = case.script.len();
    let ((left, lefts), (right, rights)) = (env.channel(capacity), env.channel(capacity));
    let (rows, late) = build(&case.job, mode, lefts, rights);
    let observed = rows.process_with(|_| Ok(Observer)).collect();
    let late = late.map(|late| late.map(DataStream::collect));

    let mut job = Harness::new(env)?;
    if mode.restore_after_every_step {
        job = job.restore_after_every_step();
    }
    let inputs: &[&Input<Event>] = if is_join { &[&left, &right] } else { &[&left] };
    for step in &case.script {
        match *step {
            Step::Event(ref input, ref key, value, time) => {
                let event = Event { key: key.clone(), value, time };
                inputs[usize::from(input == "r")].send_at(event, time)?;
            }
            Step::Watermark(_, time) => {
                inputs.iter().try_for_each(|input| input.watermark(time))?
            }
        }
        // A watermark must reach a join on both inputs before the next event does.
        if mode.restore_after_every_step || is_join && matches!(step, Step::Watermark(..)) {
            job.step()?;
        }
    }
    job.finish()?;

    let late = late.map(|late| late.into_iter().flatten().collect());
    Ok(time_jobs::outcome(case, mode, observed.collect(), late))
}

#[test]
fn event_time_agrees_with_flink() {
    corpus::check(
        "CHAINRING_TIME_CASES",
        &["time.jsonl", "triggers.jsonl", "patterns.jsonl"],
        |case: &Case| {
            let expected = case.expected();
            MODES.into_iter().filter(|mode| mode.suits(&case.job)).find_map(|mode| {
                match play(case, mode) {
                    Ok(ours) if ours == expected => None,
                    ours => Some(format!(
                        "{} in {mode:?}:\n  ours  {ours:?}\n  Flink {expected:?}",
                        case.id
                    )),
                }
            })
        },
    );
}
