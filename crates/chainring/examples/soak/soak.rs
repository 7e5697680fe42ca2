//! The course of a soak: a disturbed run, an undisturbed one, and the checks.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use chainring::Fallible;
use serde_json::Value;

use crate::disturbance::{Disturber, Process, plan};
use crate::input::Input;
use crate::levels;
use crate::output::Output;
use crate::rest::Plan;
use crate::run::{Pace, Run};
use crate::sample::Sample;
use crate::verdict::Verdict;

const BUDGET_MIB: f64 = 16.0;
const DISTURBED: &str = "disturbed";
const UNDISTURBED: &str = "undisturbed";

#[derive(clap::Args)]
pub struct Soak {
    /// How long the disturbed run lasts
    #[arg(long, default_value_t = 60)]
    minutes: u64,
    /// Decides the input, and the order of the disturbances
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Where logs, samples and spilled state go
    #[arg(long)]
    folder: PathBuf,
}

impl Soak {
    pub fn run(self) -> Fallible {
        let Self { minutes, seed, folder } = &self;
        println!("{minutes} minutes with seed {seed}; logs and samples go to {}", folder.display());
        let (input, mut disturber) = (Input { seed: *seed }, Disturber::new(*seed));
        let mut run = Run::start(DISTURBED, folder, input, Pace::Live, settings(), calm_plan())?;
        run.catch_up()?;
        // One process lives through the first half, since a kill would hide a leak.
        let stretches = [
            self.disturb_then_measure(&mut run, &mut disturber, Process::Spared, 10)?,
            self.disturb_then_measure(&mut run, &mut disturber, Process::Spared, 50)?,
            self.disturb_then_measure(&mut run, &mut disturber, Process::Killed, 95)?,
        ];
        run.finish()?;

        run.say("The same input, undisturbed and with its state in memory");
        let ample = vec![
            ("chainring.memory.budget", "2g".into()),
            ("execution.checkpointing.interval", "2s".into()),
        ];
        let pace = Pace::UpTo(run.sent);
        Run::start(UNDISTURBED, folder, input, pace, ample, plan(1, 1, true))?.finish()?;

        let mut verdict = Verdict::default();
        describe(&run, &mut disturber);
        let output = Output::read(DISTURBED)?;
        output.check_equals(&Output::read(UNDISTURBED)?, &mut verdict);
        output.check_totals(input.totals(run.sent), &mut verdict);
        check_conduct(&run, &mut verdict)?;
        let budgets = levels::median(&run.samples, |it| it.state) / BUDGET_MIB;
        verdict.check(budgets >= 4.0, format!("the state is {budgets:.1} times the memory budget"));
        check_long_life(&stretches, &mut verdict);
        levels::check(&stretches, &run.samples, &mut verdict);
        verdict.end()
    }

    /// Disturbs the job up to this percentage of the soak, and gives the samples of a calm 5% more.
    fn disturb_then_measure(
        &self,
        run: &mut Run,
        disturber: &mut Disturber,
        process: Process,
        percent: u32,
    ) -> Fallible<Vec<Sample>> {
        let one_percent = Duration::from_secs(60 * self.minutes) / 100;
        disturber.disturb(run, process, one_percent * percent)?;
        run.say("Calm");
        // The last failure or signal may yet take effect, and would turn the re-plan down.
        run.wait(Duration::from_secs(2))?;
        run.catch_up()?;
        let rest = run.job.rest.clone();
        run.wait_for("a re-plan", thread::spawn(move || rest.replan(&calm_plan())))??;
        run.catch_up()?;
        let first = run.samples.len();
        run.wait(one_percent * 5)?;
        Ok(run.samples[first..].to_vec())
    }
}

fn settings() -> Plan {
    vec![
        ("chainring.memory.budget", format!("{BUDGET_MIB}m")),
        ("execution.checkpointing.interval", "2s".into()),
        // Shorter than the longer outages, so that those restart the job.
        ("execution.checkpointing.timeout", "30s".into()),
        // By default the many restarts would soon wait a minute each.
        ("restart-strategy.exponential-delay.max-backoff", "3s".into()),
    ]
}

/// Threads, files and memory depend on the plan, so they are compared under this one.
fn calm_plan() -> Plan {
    plan(2, 2, true)
}

fn describe(run: &Run, disturber: &mut Disturber) {
    println!("\n{} orders, and as many payments", run.sent);
    println!("disturbances: {:?}", disturber.counts);
    println!("re-plans that the job answered as done: {}", disturber.replans_done);
    println!("processes: {}, the longest for {:.0?}", run.job.starts, run.job.longest_life);
    let recoveries = &mut disturber.recoveries;
    recoveries.sort();
    if let Some(longest) = recoveries.last() {
        let median = recoveries[recoveries.len() / 2];
        println!("caught up after a disturbance in {median:.1?}, and at most {longest:.1?}\n");
    }
}

fn check_conduct(run: &Run, verdict: &mut Verdict) -> Fallible {
    let exits = run.job.unasked_exits;
    verdict.check(exits == 0, format!("{exits} working processes ended unasked"));
    let (answered, unhealthy) = (run.probes.answered, run.probes.unhealthy);
    let finding = format!("/healthz failed {unhealthy} of {answered} probes");
    verdict.check(unhealthy == 0 && answered > 0, finding);
    let log = fs::read_to_string(run.job.log())?;
    let is_object = |line: &&str| serde_json::from_str(line).is_ok_and(|it: Value| it.is_object());
    let (lines, objects) = (log.lines().count(), log.lines().filter(is_object).count());
    verdict.check(objects == lines, format!("{objects} of {lines} lines of the log are JSON"));
    Ok(())
}

/// Only a process that has been through restarts and re-plans can show that they leak nothing.
fn check_long_life([early, old, _]: &[Vec<Sample>; 3], verdict: &mut Verdict) {
    let Some((early, old)) = early.last().zip(old.last()) else {
        return verdict.check(false, "a calm stretch has no samples");
    };
    let (restarts, replans) =
        (old.restarts.saturating_sub(early.restarts), old.replans.saturating_sub(early.replans));
    verdict.check(
        early.process == old.process && restarts > 0 && replans > 0,
        format!("from early to old, one process made {restarts} restarts and {replans} re-plans"),
    );
}
