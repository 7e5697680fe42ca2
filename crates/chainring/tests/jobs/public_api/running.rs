//! Declaring, running, steering and testing a job.

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chainring::testing::Harness;
use chainring::{
    BoxError, Control, Data, DataStream, EdgeReport, Env, Error, Fallible, Input, InputError, Job,
    OperatorReport, Outcome, Plan, Report, Result, Results,
};

use super::{Failure, Shared, Value, any, have, is};

fn env<T: Data>(env: Env, value: impl Display, address: impl Into<String>) {
    have!([Default + Debug]: Env);
    is::<Env>(Env::new());
    is::<Result<Env>>(Env::from_args());
    is::<Result<(Env, T)>>(Env::from_args_with(|_: Vec<OsString>| any::<Result<T, String>>()));
    is::<&Env>(env.set("key", value));
    is::<&Env>(env.parallelism(2usize));
    is::<&Env>(env.disable_operator_chaining());
    is::<DataStream<T>>(env.items(any::<&[T]>().iter().cloned()));
    is::<DataStream<T>>(env.iter(any::<Vec<T>>()));
    is::<(Input<T>, DataStream<T>)>(env.channel(1usize));
    is::<Result<Plan>>(env.plan());
    is::<Env>(env.ui(address));
    is::<Result<Report>>(any::<Env>().execute("name"));
    is::<Result<Job>>(any::<Env>().start("name"));
}

fn plan(plan: &Plan) {
    have!([Shared + Display]: Plan);
    is::<Vec<&str>>(plan.tasks().collect());
    is::<usize>(plan.tasks().len());
    is::<[String; 3]>([plan.to_json(), plan.to_dot(), plan.to_flink_json()]);
}

fn job(job: Job) {
    have!([Debug + Send + Sync + Unpin + Future<Output = Result<Report>>]: Job);
    is::<&Control>(&job);
    is::<Control>(job.control());
    is::<Option<String>>(job.url());
    is::<Result<Report>>(job.wait());
}

fn control(job: &Control, directory: impl AsRef<Path> + Copy, value: impl ToString) {
    have!([Shared]: Control);
    is::<bool>(job.has_ended());
    is::<Report>(job.report());
    is::<Plan>(job.plan());
    is::<fn(&Control)>(Control::cancel);
    is::<Result<u64>>(job.checkpoint());
    is::<Result<PathBuf>>(job.savepoint(directory));
    is::<Result<PathBuf>>(job.stop_with_savepoint(directory));
    is::<[Result; 2]>([job.stop(), job.drain()]);
    is::<Result<Plan>>(job.replan([("key", value)]));
}

fn report(report: Report, operator: OperatorReport, edge: EdgeReport) {
    have!([Shared]: Report, OperatorReport, EdgeReport);
    have!([Display]: Report);
    is::<Option<&OperatorReport>>(report.operator("name"));
    is::<[u64; 2]>([report.records_read(), report.records_written()]);
    is::<[u64; 2]>([report.restarts, report.checkpoints]);
    is::<(String, Option<Outcome>, Duration)>((report.name, report.outcome, report.elapsed));
    is::<(Vec<OperatorReport>, Vec<EdgeReport>)>((report.operators, report.edges));

    is::<(String, Duration)>((operator.name, operator.time));
    is::<[usize; 2]>([operator.task, operator.parallelism]);
    is::<[u64; 2]>([operator.records_in, operator.records_out]);
    is::<[u64; 3]>([operator.late_records, operator.bad_records, operator.future_records]);
    is::<(String, String, u64, Duration)>((edge.from, edge.to, edge.records, edge.time));

    use Outcome::{AlreadyFinished, Cancelled, Drained, Finished, OutputClosed, Stopped};
    have!([Value + Copy]: Outcome);
    is::<[Outcome; 6]>([Finished, AlreadyFinished, Stopped, Drained, Cancelled, OutputClosed]);
}

fn errors<T>(error: &Error) {
    is::<std::process::ExitCode>(chainring::exit_code(any::<Result<Report>>()));
    is::<std::process::ExitCode>(chainring::exit_code(any::<Fallible>()));
    chainring::remark(error);
    have!(<T> [Failure + From<BoxError> + From<std::io::Error> + From<InputError<T>>]: Error);
    have!([From<String> + for<'a> From<&'a str>]: Error);
    is::<&'static str>(error.code());
    is::<bool>(error.is_permanent());
    is::<Option<&str>>(error.operator());
    is::<Option<&(dyn std::error::Error + Send + Sync + 'static)>>(error.cause());
    is::<std::result::Result<(), Error>>(any::<Result>());
    is::<std::result::Result<T, u8>>(any::<Result<T, u8>>());
    is::<std::result::Result<(), BoxError>>(any::<Fallible>());
    is::<std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>>(any::<Fallible<T>>());
}

fn channels<T: Data>(input: &Input<T>, mut results: Results<T>) {
    have!([Shared]: Input<T>);
    is::<Result<(), InputError<T>>>(input.send(any()));
    is::<Result<(), InputError<T>>>(input.send_at(any(), 0i64));
    is::<Result<(), InputError<T>>>(input.try_send(any()));
    is::<Result<(), InputError<()>>>(input.watermark(0i64));
    have!([Failure]: InputError<T>);
    have!([Value + Copy]: InputError<u8>);
    is::<[InputError<T>; 2]>([InputError::Ended(any()), InputError::Full(any())]);

    have!(<T> [Debug + Send + Iterator<Item = T>]: Results<T>);
    is::<Vec<T>>(results.ready());
    is::<Vec<T>>(results.into_vec());
}

fn harness(mut job: Harness, value: impl ToString) {
    have!([Debug]: Harness);
    is::<Result<Harness>>(Harness::new(any::<Env>()));
    is::<[Result; 3]>([job.step(), job.advance(any::<Duration>()), job.restore()]);
    is::<Result>(job.replan([("key", value)]));
    is::<Result>(job.interleave(0u64, any::<Duration>()));
    is::<Harness>(any::<Harness>().restore_after_every_step());
    is::<Result<Report>>(job.finish());
}
