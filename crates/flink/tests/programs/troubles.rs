//! Jobs that fail.

use std::fs;
use std::path::Path;

use chainring::Permanent;
use chainring::prelude::*;
use chainring::sink::{Prepared, Sink, SinkWriter};
use serde::{Deserialize, Serialize, Serializer};

/// Writes numbers to `out`, through a task that has no state and depends on a service.
pub fn fragile(env: &Env) {
    let connect = |_: &Subtask| match Path::new("outage").exists() {
        true => Err("the service is down".into()),
        false => Ok(()),
    };
    let look_up = |(): &mut (), n: u64| -> Fallible<u64> {
        if fs::remove_file("hiccup").is_ok() {
            return Err("the service has hiccuped".into());
        }
        match Path::new("poison").exists() {
            true => Err(Permanent::new("the service has gone for good").into()),
            false => Ok(n),
        }
    };
    let numbers = env.source(Generator::endless(|n| n).rate(20.0));
    let looked_up = numbers.map_with(connect, look_up).name("lookup").disable_chaining();
    looked_up.sink(JsonLines::new("out").roll_after(millis(1)));
}

/// Writes numbers to `out`, beside another task whose commit can fail.
pub fn jammed(env: &Env) {
    let numbers = env.source(Generator::endless(|n| n).rate(20.0));
    numbers.clone().sink(JsonLines::new("out").roll_after(millis(1))).uid("out");
    numbers.rebalance().sink(Jam(false)).uid("jam");
}

struct Jam(bool);

impl Sink<u64> for Jam {
    type Writer = Self;

    fn writer(&self, _: &Subtask) -> Fallible<Self> {
        Ok(Self(false))
    }
}

impl SinkWriter<u64> for Jam {
    type Commit = ();

    fn write(&mut self, _: u64, _: Option<i64>) -> Fallible {
        Ok(())
    }

    fn prepare(&mut self, _: &mut Prepared<()>) -> Fallible {
        self.0 = Path::new("jam").exists();
        Ok(())
    }

    fn checkpoint_complete(&mut self) -> Fallible {
        if self.0 { Err("jammed".into()) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Step {
    Write,
    Prepare,
    Commit,
    /// Its state cannot be encoded.
    Encode,
    /// Its state is more than a JobManager keeps in memory.
    Store,
}

pub fn doomed(env: &Env, step: Step) {
    let numbers = env.source(Generator::endless(|n| n).rate(20.0));
    let remembered =
        numbers.key_by(|_| 0).process(move |n, state: &mut ValueState<Memory>, context| {
            let memory = state.or_default();
            memory.is_unfit = step == Step::Encode;
            if step == Step::Store && memory.text.is_empty() {
                memory.text = "x".repeat(6 << 20);
            }
            context.emit(n);
            Ok(())
        });
    remembered.name("remember").sink(step);
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Memory {
    #[serde(serialize_with = "unless_unfit")]
    is_unfit: bool,
    text: String,
}

fn unless_unfit<S: Serializer>(is_unfit: &bool, to: S) -> Result<S::Ok, S::Error> {
    if *is_unfit { Err(serde::ser::Error::custom("doomed")) } else { to.serialize_bool(false) }
}

impl Step {
    fn fail_at(self, step: Self) -> Fallible {
        if self == step { Err(Permanent::new("doomed").into()) } else { Ok(()) }
    }
}

impl Sink<u64> for Step {
    type Writer = Self;

    fn writer(&self, _: &Subtask) -> Fallible<Self> {
        Ok(*self)
    }
}

impl SinkWriter<u64> for Step {
    type Commit = ();

    fn write(&mut self, _: u64, _: Option<i64>) -> Fallible {
        self.fail_at(Self::Write)
    }

    fn prepare(&mut self, _: &mut Prepared<()>) -> Fallible {
        self.fail_at(Self::Prepare)
    }

    fn checkpoint_complete(&mut self) -> Fallible {
        self.fail_at(Self::Commit)
    }
}
