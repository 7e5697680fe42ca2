//! `--tune`: runs the job over its input again and again under different plans, and keeps no output.
//!
//! No run takes a snapshot. So none needs a directory, and no source is told of a committed position.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use chainring_chain::{Discard, OperatorCode, notice};
use chainring_local::{Handle, Hosting, Program};
use chainring_monitor::tuner::{self, Consent, Limits, Measurement, Reading, Settings, TunableJob};
use chainring_monitor::{Job, Picture, Recorder};
use chainring_plan::{Explanation, Origin, Plan, Role, keys};

use crate::{Error, Result};

const RUNS_PER_PLAN: usize = 4;
/// A run is cancelled after this long, so a large input takes no longer to tune than a small one.
const LONGEST_RUN: Duration = Duration::from_secs(1);
/// A shorter run shows how a job starts, and not how it runs.
const SHORTEST_RUN: Duration = Duration::from_millis(50);
const FIRST_RECORD_WAIT: Duration = Duration::from_secs(30);

/// Settings with which a run restores nothing, stores nothing, and ends at its first failure.
const WITHOUT_RECOVERY: [(&str, &str); 4] = [
    (keys::CHECKPOINT_DIR.name, ""),
    (keys::CHECKPOINT_INTERVAL.name, ""),
    (keys::RECOVERY_PATH.name, ""),
    (keys::RESTART_STRATEGY.name, "none"),
];

/// Searches for the best plan, and gives the text to print.
pub(super) fn report(program: Program, plan: Plan, consent: Consent) -> Result<String> {
    let mut runner = TrialRunner::new(program, plan)?;
    let limits = Limits { consent, ..Limits::default() };
    let mut report = tuner::tune(&mut runner, &limits).map_err(Error::usage)?;
    if let Some(failure) = report.ending.failure() {
        return Err(Error::usage(failure));
    }
    report.notes.push("The sinks wrote nothing, so their own cost is not in these figures.".into());
    let hint = report.missing_consent().map(|words| {
        format!("To try the plan that needs consent, add {words} to --tune, as in --tune={words}")
    });
    Ok(format!("{report}{}", hint.unwrap_or_default()))
}

struct TrialRunner {
    program: Program,
    plan: Plan,
    has_measured: bool,
}

impl TrialRunner {
    fn new(mut program: Program, plan: Plan) -> Result<Self> {
        for operator in plan.operators() {
            if operator.declared.is_one_shot() {
                return Err(Error::usage(format!(
                    "--tune reads the input many times, which the source `{}` cannot; give the job \
                     a sample in a file, or start it with --ui and use `chainring tune`",
                    operator.name
                )));
            }
            let code = &mut program.blueprint.operators[operator.index];
            if operator.declared.role() == Role::Sink {
                *code = OperatorCode::Operator(Arc::new(|_| Ok(Box::new(Discard))));
            } else if let OperatorCode::Source { reader, .. } = code {
                // The source then commits its position only at a checkpoint, and none is taken.
                let open = reader.clone();
                *reader = Arc::new(move |mut setup| {
                    setup.subtask.checkpointing = true;
                    open(setup)
                });
            }
        }
        let mut settings = plan.settings;
        for (key, value) in WITHOUT_RECOVERY {
            settings.set(key, value, Origin::Flag("--tune")).map_err(Error::host)?;
        }
        let plan = chainring_plan::plan(&program.graph, &settings).map_err(Error::host)?;
        Ok(Self { program, plan, has_measured: false })
    }

    /// Runs the job from the start of its input.
    fn run(&self) -> Result<Picture, chainring_local::Error> {
        let (job, launch) = chainring_local::prepare(
            self.program.clone(),
            self.plan.clone(),
            Hosting { is_watched: true, ..Hosting::default() },
        )?;
        launch.start()?;
        let picture = watch(&job);
        job.cancel();
        job.wait_for_end(Duration::MAX);
        match job.poll_result(&Context::from_waker(Waker::noop())) {
            Poll::Ready(Err(error)) => Err(error),
            _ => Ok(picture),
        }
    }
}

/// Measures a run from its first record on.
fn watch(job: &Handle) -> Picture {
    let (mut recorder, began) = (Recorder::default(), Instant::now());
    let has_read = |operator: &chainring_monitor::sample::OperatorSample| {
        operator.subtasks.iter().any(|subtask| subtask.split_count > 0 && subtask.records_in > 0)
    };
    while !job.wait_for_end(Duration::from_millis(2))
        && !job.sample().operators.iter().any(has_read)
        && began.elapsed() < FIRST_RECORD_WAIT
    {}
    let first = recorder.record(job.sample());
    job.wait_for_end(LONGEST_RUN);
    let mut last = recorder.record(job.sample());
    // Use the split counts from the start, since by the end no split is left.
    last.operators
        .iter_mut()
        .zip(first.operators)
        .for_each(|(it, first)| it.split_count = first.split_count);
    last.window_ms = last.time_ms.abs_diff(first.time_ms);
    last
}

impl TunableJob for TrialRunner {
    fn replan(&mut self, changes: &Settings, dry_run: bool) -> Result<Explanation, String> {
        let mut settings = self.plan.settings.clone();
        for (key, value) in changes {
            settings.replan(key, value).map_err(|error| error.to_string())?;
        }
        let plan = chainring_plan::plan(&self.program.graph, &settings)
            .map_err(|error| error.to_string())?;
        let explanation = plan.explain();
        if !dry_run {
            self.plan = plan;
        }
        Ok(explanation)
    }

    fn measure(&mut self) -> Result<Measurement, String> {
        let mut measurement = Measurement { picture: Picture::default(), readings: Vec::new() };
        for _ in 0..RUNS_PER_PLAN {
            let picture = self.run().map_err(|error| error.to_string())?;
            let lasted = Duration::from_millis(picture.window_ms);
            if !std::mem::replace(&mut self.has_measured, true) && lasted < SHORTEST_RUN {
                return Err(format!(
                    "the input is read in under {SHORTEST_RUN:?}, too soon to compare plans; give \
                     --tune a sample that takes a second or more"
                ));
            }
            measurement.readings.push(Reading::of(&picture));
            measurement.picture = picture;
        }
        Ok(measurement)
    }

    fn announce(&mut self, step: &str) {
        notice::info(format_args!("{step}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::JsonLines;
    use crate::source::{Discovery, Found, Source, SourceOutput, SourceReader, SplitId};
    use crate::{Env, Fallible, Subtask, source};

    /// Gives one record, and fails the job if it is told that this is safe.
    struct Queue;

    impl Source for Queue {
        type Record = u8;
        type Split = ();
        type Seen = ();
        type Reader = Self;

        fn discover(&self, _: &mut (), found: &mut Discovery<()>) -> Fallible<Found> {
            found.add(());
            Ok(Found::All)
        }

        fn reader(&self, _: &Subtask) -> Fallible<Self> {
            Ok(Self)
        }
    }

    impl SourceReader for Queue {
        type Record = u8;
        type Split = ();

        fn poll(
            &mut self,
            _: SplitId,
            _: &mut (),
            out: &mut SourceOutput<u8>,
        ) -> Fallible<source::Poll> {
            out.extend([7]);
            Ok(source::Poll::Done)
        }

        fn committed(&mut self, _: &[()]) -> Fallible {
            Err("the input was told of a position".into())
        }
    }

    fn runner(env: Env) -> Result<TrialRunner> {
        env.into_planned("job").and_then(|(program, plan)| TrialRunner::new(program, plan))
    }

    #[test]
    fn runs_leave_nothing_behind() {
        let (env, dir) = (Env::new(), tempfile::tempdir().unwrap());
        env.set(keys::CHECKPOINT_DIR.name, dir.path().join("checkpoints").display());
        env.set(keys::RECOVERY_PATH.name, dir.path().join("savepoint").display());
        env.set(keys::CHECKPOINT_INTERVAL.name, "1ms");
        let numbers = env.source(Queue);
        numbers.clone().sink(JsonLines::new(dir.path().join("out")));
        numbers.for_each(|_| panic!("a sink was called")).name("calls");

        let mut runner = runner(env).unwrap();
        for parallelism in ["1", "2"] {
            let settings = vec![(keys::PARALLELISM.name.into(), parallelism.into())];
            runner.replan(&settings, false).unwrap();
            let picture = runner.run().unwrap();
            let calls = picture.operators.iter().find(|it| it.name == "calls").unwrap();
            assert_eq!(calls.total.records_in, 1);
        }
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn an_input_that_cannot_be_read_twice_is_refused() {
        let env = Env::new();
        env.iter(0..10).name("once").for_each(drop);
        assert!(runner(env).err().unwrap().to_string().contains("the source `once` cannot"));
    }
}
