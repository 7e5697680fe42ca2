//! Restores into another destination, and into one that has lost its marks.

use std::path::Path;

use chainring::io::{Kafka, Postgres};
use chainring::prelude::*;
use chainring::{Input, Job};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::database::{Table, sql, url};
use crate::process::Output;
use crate::support::{eventually, sorted};
use crate::topic::Topic;
use crate::{checkpointed, fails, unique};

/// A running job that writes what it is sent.
struct Feeding {
    input: Input<u32>,
    job: Job,
}

impl Feeding {
    fn start(env: Env, write: impl FnOnce(DataStream<Value>)) -> Self {
        let (input, numbers) = env.channel(1);
        write(numbers.map(|number| json!({"number": number})));
        Self { input, job: env.start("feeding").unwrap() }
    }

    fn send(&self, number: u32) {
        let before = self.job.report().records_written();
        self.input.send(number).unwrap();
        eventually("the sink has it", || self.job.report().records_written() > before);
    }

    fn commit(&self, number: u32, output: &Output) {
        self.send(number);
        self.job.checkpoint().unwrap();
        eventually("it has arrived", || numbers_in(output).contains(&number));
    }
}

fn to(output: &Output) -> impl FnOnce(DataStream<Value>) {
    move |rows| match output {
        Output::Kafka(topic) => _ = rows.sink(topic.kafka().sink(&topic.name)),
        Output::Postgres(table) => _ = rows.sink(table.sink()),
    }
}

fn numbers_in(output: &Output) -> Vec<u32> {
    sorted(output.records::<Value>().iter().map(|row| row["number"].as_u64().unwrap() as u32))
}

fn from_savepoint(checkpoints: &Path, savepoint: &Path) -> Env {
    let env = checkpointed(checkpoints);
    env.set("execution.state-recovery.path", savepoint.display());
    env
}

fn copies_leave_production_alone(new_output: fn() -> Output) {
    let (directory, [live, early, late]) = (tempdir().unwrap(), [(); 3].map(|()| new_output()));
    let folder = |name| directory.path().join(name);
    let production = Feeding::start(checkpointed(&folder("production")), to(&live));
    production.send(1);
    let savepoint = production.job.savepoint(folder("savepoints")).unwrap();
    let copy = |name, output| {
        let copy = Feeding::start(from_savepoint(&folder(name), &savepoint), to(output));
        copy.send(100);
        copy.job.stop().unwrap();
    };
    copy("early", &early);
    production.commit(2, &live);
    copy("late", &late);
    production.commit(3, &live);
    production.job.stop().unwrap();
    assert_eq!([&live, &early, &late].map(numbers_in), [&[1, 2, 3][..], &[1, 100], &[100]]);
}

#[test]
#[ignore = "needs a broker"]
fn a_copy_that_writes_to_another_topic_does_not_fence_production() {
    copies_leave_production_alone(|| Output::Kafka(Topic::new(1)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_that_writes_to_another_table_does_not_fence_production() {
    copies_leave_production_alone(|| Output::Postgres(Table::new("number integer")));
}

/// Under another prefix the marks cannot be found, as if the broker had dropped them.
#[test]
#[ignore = "needs a broker"]
fn a_job_that_has_stopped_or_finished_repeats_nothing_when_its_marks_are_gone() {
    let (directory, topic) = (tempdir().unwrap(), Topic::new(1));
    let folder = |name| directory.path().join(name);
    let sink = || Kafka::new(&topic.brokers).sink(&topic.name).transactional_prefix(unique("id"));
    let start = |env| Feeding::start(env, |rows| _ = rows.sink(sink()));

    let first = start(checkpointed(&folder("a")));
    first.send(1);
    first.job.stop().unwrap();
    let second = start(checkpointed(&folder("a")));
    second.send(2);
    let savepoint = second.job.stop_with_savepoint(folder("savepoints")).unwrap();
    assert_eq!(folder("savepoints").read_dir().unwrap().count(), 1);
    let third = start(from_savepoint(&folder("b"), &savepoint));
    third.send(3);
    third.job.drain().unwrap();
    start(checkpointed(&folder("b"))).job.wait().unwrap();
    assert_eq!(numbers_in(&Output::Kafka(topic)), [1, 2, 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stop_whose_savepoint_cannot_be_written_leaves_the_job_running() {
    let (directory, output) = (tempdir().unwrap(), Output::Postgres(Table::new("number integer")));
    let env = checkpointed(&directory.path().join("checkpoints"));
    env.set("parallelism.default", 2);
    let feeding = Feeding::start(env, to(&output));
    let file = directory.path().join("file");
    std::fs::write(&file, "").unwrap();
    feeding.send(1);
    assert!(feeding.job.stop_with_savepoint(file).is_err());
    feeding.commit(2, &output);
    feeding.job.stop().unwrap();
    assert_eq!(numbers_in(&output), [1, 2]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commits_that_a_failover_has_lost_fail_the_job_until_the_loss_is_accepted() {
    let (directory, schema) = (tempdir().unwrap(), unique("schema"));
    sql(&format!("CREATE SCHEMA {schema} CREATE TABLE numbers (number integer)"));
    let run = |statement: &str| sql(&format!("SET search_path = {schema}; {statement}"));
    let output = Output::Postgres(Table { name: format!("{schema}.numbers") });
    let sink = Postgres::new(format!("{}?options=-csearch_path%3D{schema}", url()), "numbers");
    let start = || Feeding::start(checkpointed(directory.path()), |it| _ = it.sink(sink.clone()));

    let feeding = start();
    feeding.commit(1, &output);
    feeding.commit(2, &output);
    run("DELETE FROM numbers WHERE number = 2; UPDATE chainring_commits SET batch = batch - 1");
    feeding.send(3);
    drop(feeding.input);
    fails(feeding.job.wait(), &["has lost commits"]);
    let message = fails(start().job.wait(), &["has lost commits"]);
    // From a dump, the table comes back under another id.
    run("ALTER TABLE numbers RENAME TO old; CREATE TABLE numbers AS TABLE old");
    assert_eq!(fails(start().job.wait(), &["has lost commits"]), message);
    run(&message[message.find("UPDATE").unwrap()..]);
    start().job.wait().unwrap();
    assert_eq!(numbers_in(&output), [1, 3]);
}
