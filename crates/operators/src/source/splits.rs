//! Decides which of a subtask's splits to read next, and what their watermark is. It does no I/O.
//!
//! As in the valve that merges a subtask's inputs, the watermark passes an idle split only on fresh proof that it
//! has nothing. Here that is a *check*: every waiting split is polled once more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use chainring_chain::{END_OF_TIME, NO_TIME};

/// While there are records to read, checks are this far apart, so that they cost next to nothing.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// The splits of one subtask, by number.
pub(super) struct Splits {
    all: BTreeMap<usize, Split>,
    /// Those to poll, by watermark and turn.
    ready: BTreeSet<(i64, usize, usize)>,
    /// Those that had nothing, and when to ask again at the latest.
    waiting: Vec<(usize, Option<Duration>)>,
    /// Those that hold the watermark, by watermark. The others are idle, dormant or being polled.
    active: BTreeSet<(i64, usize)>,
    idle: BTreeSet<(i64, usize)>,
    /// The highest watermark that any split has had.
    pub highest: i64,
    /// The highest number that any split has had.
    pub newest: Option<usize>,
    /// How far the watermark may pass idle splits.
    cleared: i64,
    check: Option<Check>,
    next_check: Duration,
    /// Counts polls, so that equals take turns. None if the first is read to its end.
    turn: Option<usize>,
    idle_after: Option<Duration>,
}

struct Split {
    watermark: i64,
    /// Since the first of the polls that found nothing.
    quiet_since: Option<Duration>,
    is_dormant: bool,
    /// Whether a poll has left more to read.
    is_begun: bool,
}

struct Check {
    /// What it will clear.
    watermark: i64,
    unpolled: BTreeSet<usize>,
    /// When the first poll for it was due.
    since: Option<Instant>,
}

/// What a poll found.
pub(super) struct Polled {
    pub watermark: i64,
    pub had_input: bool,
    /// Whether finding nothing counts for the check under way.
    pub is_current: bool,
    pub next: Next,
}

pub(super) enum Next {
    Ready,
    Fetching,
    Wait(Option<Duration>),
    Dormant,
    Done,
}

/// What keeps a subtask's watermark from rising.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// A split that is read, awaited or being checked.
    Split,
    /// Nothing, as all splits that are not dormant have been silent for too long.
    AllIdle,
    /// Nothing, as there are no splits but dormant ones.
    NoSplit,
}

impl Splits {
    pub fn new(sequential: bool, idle_after: Option<Duration>) -> Self {
        Self {
            all: BTreeMap::new(),
            ready: BTreeSet::new(),
            waiting: Vec::new(),
            active: BTreeSet::new(),
            idle: BTreeSet::new(),
            highest: NO_TIME,
            newest: None,
            cleared: NO_TIME,
            check: None,
            next_check: Duration::ZERO,
            turn: (!sequential).then_some(0),
            idle_after,
        }
    }

    pub fn add(&mut self, number: usize, watermark: i64) {
        self.all.insert(
            number,
            Split { watermark, quiet_since: None, is_dormant: false, is_begun: false },
        );
        (self.highest, self.newest) = (self.highest.max(watermark), self.newest.max(Some(number)));
        self.active.insert((watermark, number));
        self.make_ready(number);
    }

    /// The source has news of these splits, so they are polled again.
    pub fn revise(&mut self, numbers: &BTreeSet<usize>) {
        for number in numbers {
            let split = self.all.get_mut(number).expect("only a split of this subtask is revised");
            if std::mem::take(&mut split.is_dormant) {
                split.quiet_since = None;
                self.active.insert((split.watermark, *number));
                self.make_ready(*number);
            }
        }
        self.wake_where(|number, _| numbers.contains(&number));
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn watermark_of(&self, number: usize) -> i64 {
        self.all[&number].watermark
    }

    /// Whether nothing is known of a split's time because it has not been read.
    pub fn is_unread(&self, number: usize) -> bool {
        self.all[&number].watermark == NO_TIME && !self.all[&number].is_begun
    }

    /// Makes the waiting splits ready: all if `woken`, else those whose time has come.
    pub fn wake(&mut self, woken: bool, now: Duration) {
        self.wake_where(|_, until| woken || until.is_some_and(|until| until <= now));
    }

    /// The watermark of the split that would be read next.
    pub fn next_watermark(&self) -> Option<i64> {
        self.ready.first().map(|(watermark, ..)| *watermark)
    }

    /// Takes out the split to read, until [`put_back`](Self::put_back).
    pub fn take_next(&mut self) -> Option<usize> {
        let (watermark, _, number) = self.ready.pop_first()?;
        if !self.active.remove(&(watermark, number)) {
            self.idle.remove(&(watermark, number));
        }
        Some(number)
    }

    pub fn put_back(&mut self, number: usize, polled: Polled, now: Duration) {
        let Polled { watermark, had_input, is_current, next } = polled;
        let is_checked = is_current || !matches!(next, Next::Wait(_));
        self.highest = self.highest.max(watermark);
        let split = self.all.get_mut(&number).expect("it was taken out");
        split.watermark = watermark;
        if had_input {
            split.quiet_since = None;
        }
        match next {
            Next::Done => drop(self.all.remove(&number)),
            Next::Dormant => split.is_dormant = true,
            Next::Ready => {
                split.is_begun = true;
                self.active.insert((watermark, number));
                self.make_ready(number);
            }
            Next::Fetching => {
                self.active.insert((watermark, number));
                self.waiting.push((number, None));
            }
            Next::Wait(pause) => {
                // Only a poll that finds nothing makes a split idle, so a stall never does.
                let since = *split.quiet_since.get_or_insert(now);
                let idle_at = self.idle_after.map(|timeout| since.saturating_add(timeout));
                let is_idle = !had_input && idle_at.is_some_and(|idle_at| idle_at <= now);
                if is_idle { &mut self.idle } else { &mut self.active }.insert((watermark, number));
                let until = pause.map(|pause| now.saturating_add(pause));
                let until = until.into_iter().chain(idle_at.filter(|_| !is_idle)).min();
                self.waiting.push((number, until));
            }
        }
        if is_checked {
            self.check_idle_splits(number, now);
        }
    }

    /// The time that polls must vouch for, if a check is under way.
    pub fn checked_since(&mut self, clock: impl FnOnce() -> Instant) -> Option<Instant> {
        self.check.as_mut().map(|check| *check.since.get_or_insert_with(clock))
    }

    pub fn may_idle(&self) -> bool {
        self.idle_after.is_some()
    }

    /// Notes that a split has been polled, and begins a check if idle splits are in the way.
    fn check_idle_splits(&mut self, polled: usize, now: Duration) {
        if let Some(Check { watermark, unpolled, .. }) = &mut self.check {
            unpolled.remove(&polled);
            if !unpolled.is_empty() {
                return;
            }
            (self.cleared, self.check) = (*watermark, None);
        }
        if self.goal() > self.idle_limit() && (self.ready.is_empty() || now >= self.next_check) {
            let goal = self.goal();
            let in_the_way = self.idle.range(..(goal, 0)).map(|(_, number)| *number);
            let unpolled: BTreeSet<usize> = in_the_way.collect();
            self.wake_where(|number, _| unpolled.contains(&number));
            self.check = Some(Check { watermark: goal, unpolled, since: None });
            self.next_check = now + CHECK_INTERVAL;
        }
    }

    /// With no split to wait for, the watermark is the highest reached, whichever came first.
    fn goal(&self) -> i64 {
        self.active.first().map_or(self.highest, |(watermark, _)| *watermark)
    }

    fn idle_limit(&self) -> i64 {
        self.idle.first().map_or(END_OF_TIME, |(watermark, _)| self.cleared.max(*watermark))
    }

    /// The lowest watermark of the splits that are not idle, the one taken out aside.
    pub fn lowest_active(&self) -> i64 {
        self.active.first().map_or(END_OF_TIME, |(watermark, _)| *watermark)
    }

    /// How far the split that is taken out may raise the subtask's watermark.
    pub fn cap(&self) -> i64 {
        self.lowest_active().min(self.idle_limit())
    }

    pub fn watermark(&self) -> i64 {
        self.goal().min(self.idle_limit())
    }

    pub fn holder(&self) -> Holder {
        match (self.active.is_empty(), self.idle.is_empty()) {
            (true, true) => Holder::NoSplit,
            (true, false) if self.goal() <= self.idle_limit() => Holder::AllIdle,
            _ => Holder::Split,
        }
    }

    pub fn next_wake(&self) -> Option<Duration> {
        self.waiting.iter().filter_map(|(_, until)| *until).min()
    }

    /// The `limit` splits that are furthest behind: number, watermark, and whether it is idle.
    pub fn report(&self, limit: usize) -> Vec<(usize, Option<i64>, bool)> {
        let active = self.active.iter().map(|split| (split, false));
        let all = active.chain(self.idle.iter().map(|split| (split, true))).take(limit);
        let known = |watermark| Some(watermark).filter(|time| *time != NO_TIME);
        all.map(|((watermark, number), idle)| (*number, known(*watermark), idle)).collect()
    }

    fn wake_where(&mut self, is_due: impl Fn(usize, Option<Duration>) -> bool) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting
            .extract_if(.., |(number, until)| is_due(*number, *until))
            .for_each(|(number, _)| self.make_ready(number));
        self.waiting = waiting;
    }

    fn make_ready(&mut self, number: usize) {
        let turn = self.turn.as_mut().map_or(0, |turn| {
            *turn += 1;
            *turn
        });
        self.ready.insert((self.watermark_of(number), turn, number));
    }
}
