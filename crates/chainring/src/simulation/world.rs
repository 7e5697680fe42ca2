//! All that lies outside a job's process: time, chance, faults, and what outlasts a crash.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::Counts;
use super::calls::Replies;
use super::scheduler::Scheduler;
use super::sink::Database;
use super::storage::Savepoint;
use crate::time::millis;

/// In the message of every error that the simulation has caused.
pub const INJECTED: &str = "an injected fault";

thread_local! {
    /// A job's functions must be `Send`, so they reach the world through this.
    static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

/// The world of the run on this thread.
pub fn world() -> Rc<World> {
    WORLD.with_borrow(Option::clone).expect("a run is under way")
}

/// A step at which the process can crash, or get an error.
#[derive(Clone, Copy)]
pub struct Point {
    crash: &'static str,
    failure: &'static str,
    /// Steps that come often go wrong this many times less often.
    rarity: f64,
}

macro_rules! points {
    ($($name:ident $text:literal $rarity:literal)*) => {
        impl Point {$(
            pub const $name: Self = Self {
                crash: concat!("crash ", $text),
                failure: concat!("failure ", $text),
                rarity: $rarity,
            };
        )*}
    };
}

points! {
    TURN "between turns" 1000.0
    DISCOVER "while discovering" 2.0
    OPEN "while opening" 25.0
    WRITE "while writing a record" 300.0
    PREPARE "after preparing" 20.0
    BEFORE_COMMIT "before committing" 10.0
    AFTER_COMMIT "after committing" 10.0
    BEGIN "while beginning a snapshot" 2.0
    APPEND "while writing a snapshot" 600.0
    BEFORE_PUBLISH "before publishing" 1.0
    AFTER_PUBLISH "after publishing" 1.0
}

/// How badly a run goes. Each seed has its own mix, so that no kind of fault drowns the others.
pub struct Weather {
    seed: u64,
    /// From then on nothing fails, nothing is slow and nothing is asked, so the job must end.
    calm_at: Duration,
}

impl Weather {
    pub const CALM: Self = Self { seed: 0, calm_at: Duration::ZERO };

    pub fn of(seed: u64) -> Self {
        Self { seed, calm_at: millis(Rng::with_seed(!seed).u64(3_000..40_000)) }
    }

    /// One of the `choices`, and for the same `topic` the same throughout the run.
    pub fn pick<T: Copy>(&self, topic: &str, choices: &[T]) -> T {
        let mix = |hash: u64, byte| Rng::with_seed(hash ^ u64::from(byte)).u64(..);
        choices[topic.bytes().fold(self.seed, mix) as usize % choices.len()]
    }
}

pub struct World {
    pub weather: Weather,
    pub clock: Arc<Mutex<Duration>>,
    pub random: RefCell<Rng>,
    /// The process that runs. After a crash it has no effect on anything here, while it unwinds.
    pub process: RefCell<Option<Rc<Scheduler>>>,
    pub has_crashed: Cell<bool>,
    pub database: RefCell<Database>,
    pub savepoints: RefCell<Vec<Savepoint>>,
    pub replies: Replies,
    pub trace: RefCell<Vec<String>>,
    pub counts: RefCell<Counts>,
}

impl World {
    pub fn new(seed: u64, weather: Weather) -> Rc<Self> {
        Rc::new(Self {
            weather,
            clock: Arc::default(),
            random: Rng::with_seed(seed).into(),
            process: RefCell::default(),
            has_crashed: Cell::default(),
            database: RefCell::default(),
            savepoints: RefCell::default(),
            replies: Replies::default(),
            trace: RefCell::default(),
            counts: RefCell::default(),
        })
    }

    /// Makes it the world of this thread.
    pub fn enter(self: &Rc<Self>) {
        WORLD.set(Some(self.clone()));
        // The delays of restarts draw on the thread's generator.
        fastrand::seed(self.below(u64::MAX));
    }

    pub fn now(&self) -> Duration {
        *self.clock.lock()
    }

    pub fn pass(&self, time: Duration) {
        *self.clock.lock() += time;
        self.replies.wake(self.now());
    }

    pub fn is_calm(&self) -> bool {
        self.now() >= self.weather.calm_at
    }

    pub fn calm_at(&self) -> Duration {
        self.weather.calm_at
    }

    /// Never true once it is calm.
    pub fn chance(&self, probability: f64) -> bool {
        !self.is_calm() && self.random.borrow_mut().f64() < probability
    }

    pub fn below(&self, end: u64) -> u64 {
        self.random.borrow_mut().u64(..end)
    }

    pub fn choose<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn note(&self, what: &'static str, detail: impl Display) {
        *self.counts.borrow_mut().entry(what).or_default() += 1;
        self.trace.borrow_mut().push(format!("{:>12.6} {what} {detail}", self.now().as_secs_f64()));
    }

    /// May crash the process here.
    pub fn may_crash(&self, point: Point) {
        if !self.has_crashed.get() && self.strikes(point.crash, point.rarity) {
            self.has_crashed.set(true);
        }
    }

    /// May crash the process here, or give it an error.
    pub fn may_fail(&self, point: Point) -> io::Result<()> {
        self.may_crash(point);
        if self.has_crashed.get() || self.strikes(point.failure, point.rarity) {
            return Err(io::Error::other(INJECTED));
        }
        Ok(())
    }

    fn strikes(&self, fault: &'static str, rarity: f64) -> bool {
        const RATES: [f64; 6] = [0.0, 0.0, 0.0, 0.0, 0.03, 0.25];
        // Nearly all draws miss even the highest rate, which saves looking this fault's up.
        let draw = self.random.borrow_mut().f64() * rarity;
        let strikes = draw < RATES[5] && !self.is_calm() && draw < self.weather.pick(fault, &RATES);
        if strikes {
            self.note(fault, "");
        }
        strikes
    }

    /// A function of the job is busy with a record, and other threads run meanwhile.
    pub fn work(&self, cost: Duration) {
        if !cost.is_zero() && !self.is_calm() {
            self.pass(cost);
            self.give_turns();
        }
    }

    /// Lets a few other parts of the process run, and says whether any could.
    pub fn give_turns(&self) -> bool {
        let process = self.process.borrow().clone();
        process.is_some_and(|it| (0..=self.below(3)).filter(|_| it.turn(self)).count() > 0)
    }
}
