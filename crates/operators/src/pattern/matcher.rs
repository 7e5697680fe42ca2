//! Moves all partial matches of one key on by an event.

use std::cmp::Ordering;
use std::collections::VecDeque;

use chainring_chain::{Fallible, Permanent};
use serde::{Deserialize, Serialize};

use super::{Contiguity, Link, Matcher, Path, Skip, Step};

/// For each partial match that a key may have, it may have so many gaps in them and waiting matches.
const PIECES_PER_MATCH: usize = 200;

/// The search in one key's events. Both lists are in order of their first events.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Paths {
    partial: Vec<Path>,
    /// Those that wait for a partial match which started before them.
    whole: VecDeque<Path>,
    events: u64,
}

impl Paths {
    /// The number that the next event gets.
    pub fn next_event(&self) -> u64 {
        self.events
    }

    /// No event before this is needed any more.
    pub fn first_event(&self) -> u64 {
        let firsts = self.partial.first().into_iter().chain(self.whole.front());
        firsts.map(|path| path.first).min().unwrap_or(self.events)
    }

    /// All of them.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Path> {
        self.partial.iter().chain(&self.whole)
    }

    fn add_whole(&mut self, path: Path) {
        self.whole.insert(self.whole.partition_point(|it| it.first <= path.first), path);
    }
}

/// A question about the event at hand.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    /// Whether it meets this step's condition.
    Condition(usize),
    /// Whether it ends this step.
    Until(usize),
}

/// One event on its way through the partial matches.
struct Round<'a, H> {
    matcher: &'a Matcher,
    paths: &'a mut Paths,
    event: u64,
    holds: H,
    has_negations: bool,
    is_taken: bool,
}

impl<H: FnMut(Test, &Path) -> Fallible<bool>> Round<'_, H> {
    /// Adds what becomes of a path: at each step that it can reach, it may take the event, pass over
    /// it, or both.
    fn advance(&mut self, mut path: Path) -> Fallible {
        let (steps, siblings) = (&self.matcher.steps, self.paths.partial.len());
        let (is_new, mut is_stopped) = (path.first == self.event, false);
        for (index, step) in steps.iter().enumerate().skip(path.counts.len() - 1) {
            path.counts.resize(index + 1, 0);
            let (had, is_last) = (path.counts[index], index + 1 == steps.len());
            if had == 0 && self.is_claimed(index, &mut path)? {
                break;
            }
            let link = match step.link {
                Link::NotFollowedBy if !is_last => continue,
                Link::Then(link) => link,
                Link::NotNext | Link::NotFollowedBy => {
                    if (self.holds)(Test::Condition(index), &path)?
                        || self.is_forbidden(index, &path)?
                    {
                        is_stopped = true;
                        break;
                    } else if step.link == Link::NotFollowedBy {
                        self.paths.partial.push(path.waiting());
                    } else if self.matcher.needs_nothing_after(index) {
                        self.paths.add_whole(path.clone());
                    }
                    continue;
                }
            };
            if had < step.max {
                is_stopped |= self.has_negations && self.is_forbidden(index, &path)?;
                let is_over = step.has_until && (self.holds)(Test::Until(index), &path)?;
                let is_met = (self.holds)(Test::Condition(index), &path)?;
                if is_met && !is_over {
                    self.keep(path.with(index, self.event));
                }
                let passes_over = match if had == 0 { link } else { step.inner } {
                    _ if is_new || is_over && had > 0 => false,
                    Contiguity::Strict => false,
                    Contiguity::Relaxed => !is_met,
                    Contiguity::Any => true,
                };
                // It can reach no other step, so it needs no copy.
                if passes_over && !is_stopped && (path.is_waiting || !step.is_satisfied_by(had)) {
                    path.is_waiting = true;
                    self.paths.partial.push(path);
                    return Ok(());
                } else if passes_over {
                    self.paths.partial.push(path.waiting());
                }
            }
            if path.is_waiting || !step.is_satisfied_by(had) {
                break;
            }
        }
        // As in Flink, a match that the same event has completed stands.
        if is_stopped {
            self.paths.partial.truncate(siblings);
        }
        Ok(())
    }

    /// Whether a greedy step just before this one keeps the event from it.
    fn is_claimed(&mut self, index: usize, path: &mut Path) -> Fallible<bool> {
        let steps = &self.matcher.steps[..index];
        let before = steps.iter().rposition(|step| step.link != Link::NotFollowedBy);
        let Some(before) = before.filter(|before| steps[*before].is_greedy) else {
            return Ok(false);
        };
        if steps[before].has_until && !path.is_waiting {
            path.is_released = (self.holds)(Test::Until(before), path)?;
        }
        Ok(!path.is_released && (self.holds)(Test::Condition(before), path)?)
    }

    /// Whether a `NotFollowedBy` forbids the event. It holds from the first event of the step before
    /// it until a later step has one.
    fn is_forbidden(&mut self, index: usize, path: &Path) -> Fallible<bool> {
        let steps = &self.matcher.steps;
        let Some(latest) = path.counts.iter().rposition(|count| *count > 0) else {
            return Ok(false);
        };
        let directly_after =
            steps[latest + 1..].iter().take_while(|step| step.is_negation()).count();
        let end = if latest == index { index + 1 + directly_after } else { index };
        for negation in (latest + 1..end).filter(|at| steps[*at].link == Link::NotFollowedBy) {
            if (self.holds)(Test::Condition(negation), path)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn keep(&mut self, path: Path) {
        let (steps, index) = (&self.matcher.steps, path.counts.len() - 1);
        let count = path.counts[index];
        self.is_taken = true;
        if count >= steps[index].min && self.matcher.needs_nothing_after(index) {
            self.paths.add_whole(path.clone());
        }
        if count < steps[index].max || index + 1 < steps.len() {
            self.paths.partial.push(path);
        }
    }
}

impl Matcher {
    /// Takes the next event, and says whether any match has it. `holds` answers a test, given the
    /// match so far without that event.
    pub fn take(
        &self,
        paths: &mut Paths,
        time: i64,
        holds: impl FnMut(Test, &Path) -> Fallible<bool>,
    ) -> Fallible<bool> {
        let (event, earlier) = (paths.events, paths.partial.len());
        paths.events += 1;
        let has_negations = self.steps.iter().any(Step::is_negation);
        let mut round =
            Round { matcher: self, paths, event, holds, has_negations, is_taken: false };
        for index in 0..earlier {
            let path = std::mem::take(&mut round.paths.partial[index]);
            round.advance(path)?;
        }
        round.advance(Path::starting(event, time))?;
        let is_taken = round.is_taken;
        paths.partial.drain(..earlier);
        self.check_limits(paths).map(|()| is_taken)
    }

    fn check_limits(&self, Paths { partial, whole, .. }: &Paths) -> Fallible {
        let (limit, most_pieces) = (self.limit, self.limit.saturating_mul(PIECES_PER_MATCH));
        let excess = if partial.len() > limit {
            format!("{limit} partial matches")
        } else if whole.len() + partial.iter().map(|it| it.gaps.len()).sum::<usize>() > most_pieces
        {
            format!("{most_pieces} runs of events in its matches")
        } else {
            return Ok(());
        };
        let why = format!("one key has over {excess}; bound the pattern in time or in length");
        Err(Permanent::new(why).into())
    }

    /// Whether a match is whole once it has this step.
    fn needs_nothing_after(&self, index: usize) -> bool {
        let later = &self.steps[index + 1..];
        later.last().is_none_or(|last| !last.is_negation())
            && later.iter().all(|step| step.is_satisfied_by(0) || step.link == Link::NotFollowedBy)
    }

    /// Whether a path waits only for the time to be up without a forbidden event.
    fn awaits_timeout(&self, path: &Path) -> bool {
        let (index, steps) = (path.counts.len() - 1, &self.steps);
        let is_free = !path.is_waiting && steps[index].is_satisfied_by(path.counts[index]);
        steps.last().is_some_and(|last| last.link == Link::NotFollowedBy)
            && (index + 1 == steps.len()
                || is_free && steps[index + 1..].iter().all(|it| it.is_negation()))
    }

    /// When the oldest partial match runs out of time.
    pub fn next_timeout(&self, paths: &Paths) -> Option<i64> {
        Some(paths.partial.first()?.started.saturating_add(self.within?))
    }

    /// Ends the partial matches that an event of this time is too late for, and gives those that
    /// have failed by that, each once.
    pub fn time_out(&self, paths: &mut Paths, time: i64) -> Vec<Path> {
        let Some(within) = self.within else { return Vec::new() };
        let due = paths.partial.partition_point(|it| it.started.saturating_add(within) <= time);
        let mut failed = Vec::from_iter(paths.partial.drain(..due));
        // Paths with the same events differ only in the step that they wait for.
        let order = |a: &Path, b: &Path| a.identity().cmp(&b.identity());
        failed
            .sort_by(|a, b| order(a, b).then(self.awaits_timeout(b).cmp(&self.awaits_timeout(a))));
        failed.dedup_by(|a, b| order(a, b) == Ordering::Equal);
        failed.extract_if(.., |path| self.awaits_timeout(path)).for_each(|it| paths.add_whole(it));
        failed
    }

    /// Takes out the next match that nothing can displace, and drops those that it displaces.
    pub fn next_match(&self, paths: &mut Paths) -> Fallible<Option<Path>> {
        let first = paths.first_event();
        let is_final = |it: &Path| self.skip == Skip::Nothing || it.first == first;
        let Some(found) = paths.whole.pop_front_if(|it| is_final(it)) else { return Ok(None) };
        let resumed = match self.skip {
            Skip::Nothing => None,
            Skip::ToNext => Some(found.first + 1),
            Skip::PastLast => found.events(None).next_back().map(|last| last + 1),
            Skip::ToFirst(step) => found.events(Some(step)).next(),
            Skip::ToLast(step) => found.events(Some(step)).next_back(),
        };
        match resumed.filter(|event| *event > found.first) {
            Some(resumed) => {
                let is_displaced = |it: &Path| it.first < resumed;
                paths.partial.drain(..paths.partial.partition_point(is_displaced));
                paths.whole.drain(..paths.whole.partition_point(is_displaced));
            }
            None if self.must_skip => {
                let why = "the search cannot go on after a match: the variable to skip to has no \
                           row, or has its first";
                return Err(Permanent::new(why).into());
            }
            None => {}
        }
        Ok(Some(found))
    }
}
