//! `--rehearse`, beside the job whose checkpoints it reads.

use std::fs;

use chainring::prelude::*;
use chainring::{KeyedProcess, SideInput};

use super::numbers::Numbers;
use super::process::{Stage, Words, write_counts};
use super::{assert_says, names_in};
use crate::support::eventually;

/// Making one leaves a file behind.
struct Opened;

impl Opened {
    fn open(_: &Subtask) -> Fallible<Self> {
        Ok(fs::write("opened", "").map(|()| Self)?)
    }
}

impl KeyedProcess<u64, u64> for Opened {
    type State = u64;
    type Out = u64;

    fn process(
        &mut self,
        n: u64,
        last: &mut ValueState<u64>,
        _: &mut KeyedContext<'_, u64, u64>,
    ) -> Fallible {
        last.set(n);
        Ok(())
    }
}

fn keep<S: chainring::Data>(numbers: &DataStream<u64>, uid: &str, state: fn(u64) -> S) {
    let remember = move |n, last: &mut ValueState<S>, _: &mut KeyedContext<'_, u64, u64>| {
        last.set(state(n));
        Ok(())
    };
    numbers.clone().key_by(|n| n % 5).process(remember).uid(uid).name(uid).for_each(drop);
}

/// With `changed`, two operators have another type of state, and a third is gone.
fn versions(env: Env, words: &Words) -> chainring::Result {
    let numbers = env.source(Numbers::pausing_at(60)).uid("numbers");
    for uid in ["first", "second"] {
        match words.has("changed") {
            true => keep(&numbers, uid, |n| vec![n]),
            false => keep(&numbers, uid, |n| n),
        }
    }
    if !words.has("changed") {
        keep(&numbers, "third", |n| n.to_string());
    }
    numbers.clone().key_by(|n| n % 5).process_with(Opened::open).uid("opened").for_each(drop);
    numbers.clone().map_with(Opened::open, |_, n: u64| Ok(n)).for_each(drop);
    let side = SideInput::new(Numbers::below(1), |_: &mut u64, _| fs::write("opened", "").unwrap());
    let keyed = numbers.clone().key_by(|n| n % 5).with_side_input(side);
    keyed
        .process(|_, _, _: &mut ValueState<u64>, _: &mut KeyedContext<'_, u64, u64>| Ok(()))
        .for_each(drop);
    write_counts(numbers, u64::MAX);
    env.execute("versions").map(drop)
}

fn rehearses_beside_the_job(stage: &Stage) {
    let refused = |status: std::process::ExitStatus| status.code() == Some(2);
    assert_says(stage.start("--rehearse").expect(refused), &["finds no checkpoint"]);
    assert_eq!(names_in(stage.path(""), ""), [""; 0]);

    let mut running = stage.start("-Dexecution.checkpointing.interval=100ms");
    eventually("there is output", || {
        stage.newest_checkpoint() > 2 && !stage.hidden_files().is_empty()
    });
    fs::remove_file(stage.path("opened")).unwrap();
    let before = names_in(stage.path("out"), "");

    assert_says(stage.run("--rehearse -p3"), &["rescaled from 1 to 3", "All of it loads"]);
    let log = stage.start("--rehearse changed").expect(refused);
    assert_says(log, &["would be refused", "operator `first`", "operator `second`", "\"third\""]);

    assert_eq!(names_in(stage.path("out"), ""), before, "the open part file is not committed");
    assert!(!stage.path("opened").exists());
    let newest = stage.newest_checkpoint();
    eventually("the job runs on", || running.has_ended() || stage.newest_checkpoint() > newest + 1);
    assert!(running.kill());
}

#[test]
fn a_rehearsal_names_all_that_would_be_refused_and_touches_nothing() {
    rehearses_beside_the_job(&Stage::with_exit_codes(versions));
}

#[test]
#[ignore = "needs MinIO"]
fn on_s3_a_rehearsal_does_not_fence_the_job() {
    rehearses_beside_the_job(&Stage::with_exit_codes(versions).on_s3());
}
