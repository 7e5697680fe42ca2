//! What is done to the job, in an order that the seed decides.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chainring::Fallible;
use fastrand::Rng;
use signal_hook::consts::{SIGKILL, SIGTERM};

use self::Disturbance::{Failure, Freeze, Kill, Replan, Stop, Terminate};
use crate::rest::Plan;
use crate::run::Run;
use crate::servers::Server::{self, Broker, Minio, Postgres};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disturbance {
    Replan,
    /// An error in an operator.
    Failure,
    Kill,
    Terminate,
    Stop(Server),
    Freeze(Server),
}

/// Whether the job's process is to live through the disturbances.
#[derive(Clone, Copy, PartialEq)]
pub enum Process {
    Spared,
    Killed,
}

pub fn plan(parallelism: u32, of_lake: u32, is_chained: bool) -> Plan {
    vec![
        ("parallelism.default", parallelism.to_string()),
        ("chainring.operator.lake.parallelism", of_lake.to_string()),
        ("pipeline.operator-chaining.enabled", is_chained.to_string()),
    ]
}

pub struct Disturber {
    random: Rng,
    /// What is left of a shuffled set of all kinds, so that each comes as often as it should.
    deck: Vec<Disturbance>,
    /// Re-plans that may be under way. Each gives whether the job took it.
    replans: Vec<JoinHandle<bool>>,
    pub counts: BTreeMap<Disturbance, u32>,
    pub replans_done: u32,
    /// From the end of each round until a checkpoint covered the input up to that end.
    pub recoveries: Vec<Duration>,
}

impl Disturber {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            deck: Vec::new(),
            replans: Vec::new(),
            counts: BTreeMap::new(),
            replans_done: 0,
            recoveries: Vec::new(),
        }
    }

    /// Goes on until the run has lasted so long, and the job has recovered.
    pub fn disturb(&mut self, run: &mut Run, process: Process, until: Duration) -> Fallible {
        if process == Process::Killed {
            self.deck.extend([Terminate, Kill]);
        }
        while run.elapsed() < until {
            let disturbance = self.draw(process);
            self.round(run, disturbance, process)?;
            let end = Instant::now();
            run.catch_up()?;
            self.recoveries.push(end.elapsed());
            for replan in self.replans.drain(..) {
                self.replans_done += u32::from(run.wait_for("a re-plan's answer", replan)?);
            }
            run.wait(self.time_up_to(4))?;
        }
        Ok(())
    }

    fn draw(&mut self, process: Process) -> Disturbance {
        if self.deck.is_empty() {
            self.deck.extend(
                [Broker, Postgres, Minio].into_iter().flat_map(|it| [Stop(it), Freeze(it)]),
            );
            self.deck.extend([Replan; 6].into_iter().chain([Failure; 3]));
            if process == Process::Killed {
                self.deck.extend([Kill; 8].into_iter().chain([Terminate]));
            }
            self.random.shuffle(&mut self.deck);
        }
        self.deck.pop().expect("it was just filled")
    }

    /// In half the rounds, a second disturbance comes while the job deals with the first.
    fn round(&mut self, run: &mut Run, first: Disturbance, process: Process) -> Fallible {
        let is_outage = matches!(first, Stop(_) | Freeze(_));
        let length = self.time_up_to(if is_outage { 45 } else { 3 });
        let before_second = length.mul_f64(self.random.f64());
        let seconds: &[_] = match process {
            Process::Spared => &[Replan, Failure],
            Process::Killed => &[Replan, Failure, Kill, Kill],
        };
        let second = self.random.choice(seconds).filter(|_| self.random.bool());

        run.say(format!("{first:?}"));
        self.begin(run, first)?;
        run.wait(before_second)?;
        if let Some(&second) = second {
            run.say(format!("  and {second:?}"));
            self.begin(run, second)?;
        }
        run.wait(length - before_second)?;
        match first {
            Stop(server) => bring_back(run, server, "start"),
            Freeze(server) => bring_back(run, server, "thaw"),
            Replan | Failure | Kill | Terminate => Ok(()),
        }
    }

    fn begin(&mut self, run: &mut Run, disturbance: Disturbance) -> Fallible {
        *self.counts.entry(disturbance).or_default() += 1;
        match disturbance {
            Replan => {
                let (rest, plan) = (run.job.rest.clone(), self.random_plan());
                self.replans.push(thread::spawn(move || rest.replan(&plan).is_ok()));
                Ok(())
            }
            Failure => run.job.cause_failure(),
            Kill | Terminate => {
                run.plan = self.random_plan();
                run.job.signal(if disturbance == Kill { SIGKILL } else { SIGTERM })
            }
            Stop(server) => take_away(run, server, "stop"),
            Freeze(server) => take_away(run, server, "freeze"),
        }
    }

    fn random_plan(&mut self) -> Plan {
        plan(self.random.u32(1..=4), self.random.u32(1..=3), self.random.bool())
    }

    fn time_up_to(&mut self, seconds: u64) -> Duration {
        Duration::from_millis(self.random.u64(..seconds * 1000))
    }
}

fn take_away(run: &mut Run, server: Server, action: &'static str) -> Fallible {
    if server == Broker {
        run.pause_feed();
    }
    run.wait_for("a server to go", thread::spawn(move || server.tell(action)))?
}

fn bring_back(run: &mut Run, server: Server, action: &'static str) -> Fallible {
    run.wait_for("a server to come back", thread::spawn(move || server.tell(action)))??;
    run.say(format!("  {server:?} is back"));
    if server == Broker { run.resume_feed() } else { Ok(()) }
}
