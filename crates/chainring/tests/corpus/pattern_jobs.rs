//! The jobs of the corpus of patterns.
//!
//! An event's value ends in two digits: an amount, and its kind.

use chainring::pattern::{AfterMatch, Match, Pattern};
use chainring::prelude::*;
use serde::Deserialize;

use super::{Event, LATE, Outcome, Row};

/// Steps are named by their indexes.
const NAMES: [&str; 4] = ["0", "1", "2", "3"];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    steps: Vec<Step>,
    within: Option<u64>,
    skip: String,
    skip_to: usize,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Step {
    link: String,
    kinds: Vec<i64>,
    /// Its amount is above the last of this step.
    above: Option<usize>,
    /// The amounts of its own events add up to this at most.
    sum: Option<i64>,
    min: Option<u32>,
    max: Option<u32>,
    optional: bool,
    greedy: bool,
    consecutive: bool,
    combinations: bool,
    until: Option<Vec<i64>>,
}

fn amount(event: &Event) -> i64 {
    event.value / 10 % 10
}

fn of_kinds(kinds: &[i64]) -> impl Fn(&Event) -> bool + use<> {
    let kinds = kinds.to_vec();
    move |event| kinds.contains(&(event.value % 10))
}

fn add_step(
    so_far: Option<Pattern<Event>>,
    (name, step): (&'static str, &Step),
) -> Option<Pattern<Event>> {
    let is_of_kind = of_kinds(&step.kinds);
    let mut pattern = match (so_far, step.link.as_str()) {
        (None, _) => Pattern::begin(name, is_of_kind),
        (Some(it), "next") => it.next(name, is_of_kind),
        (Some(it), "followed_by") => it.followed_by(name, is_of_kind),
        (Some(it), "followed_by_any") => it.followed_by_any(name, is_of_kind),
        (Some(it), "not_next") => it.not_next(name, is_of_kind),
        (Some(it), "not_followed_by") => it.not_followed_by(name, is_of_kind),
        (_, other) => panic!("unknown link {other}"),
    };
    if let Some(other) = step.above {
        pattern =
            pattern.and(move |it, so_far| so_far.last(NAMES[other]).map(amount) < Some(amount(it)));
    }
    if let Some(limit) = step.sum {
        pattern = pattern.and(move |it, so_far| {
            so_far.events(name).chain([it]).map(amount).sum::<i64>() <= limit
        });
    }
    if let Some(min) = step.min {
        pattern = pattern.times_in(min..=step.max.unwrap_or(u32::MAX));
    }
    if let Some(kinds) = &step.until {
        pattern = pattern.until(of_kinds(kinds));
    }
    let flags: [(_, fn(_) -> _); 4] = [
        (step.optional, Pattern::optional),
        (step.greedy, Pattern::greedy),
        (step.consecutive, Pattern::consecutive),
        (step.combinations, Pattern::allow_combinations),
    ];
    Some(flags.into_iter().filter(|(is_set, _)| *is_set).fold(pattern, |it, (_, set)| set(it)))
}

pub fn build(options: &Options, events: KeyedStream<String, Event>) -> DataStream<Row> {
    let pattern = NAMES.into_iter().zip(&options.steps).fold(None, add_step).unwrap();
    let pattern = pattern.after_match(match options.skip.as_str() {
        "none" => AfterMatch::NoSkip,
        "to_next" => AfterMatch::SkipToNext,
        "past_last" => AfterMatch::SkipPastLastEvent,
        "to_first" => AfterMatch::SkipToFirst(NAMES[options.skip_to]),
        "to_last" => AfterMatch::SkipToLast(NAMES[options.skip_to]),
        other => panic!("unknown skip {other}"),
    });
    // Each value is followed by its step's digit. What has timed out starts with a null.
    let steps = options.steps.len();
    let emit = move |has_timed_out: bool| {
        move |key: &String, found: &Match<'_, Event>, context: &mut Context<'_, Row>| {
            let cells = (0..steps)
                .flat_map(|at| found.events(NAMES[at]).map(move |it| it.value * 10 + at as i64));
            context.emit((
                key.clone(),
                has_timed_out.then_some(None).into_iter().chain(cells.map(Some)).collect(),
            ));
            Ok(())
        }
    };
    match options.within {
        None => events.pattern(pattern).late_records(LATE).process(emit(false)),
        Some(time) => {
            let found = events.pattern(pattern.within(millis(time))).late_records(LATE);
            found.process_with_timeouts(emit(false), emit(true))
        }
    }
}

/// Takes out what depends on how Flink happens to work.
pub fn normalise(options: &Options, Outcome { out, timed_out, late, .. }: &mut Outcome) {
    for (key, rows) in out.iter_mut() {
        for row in rows.extract_if(.., |row| row[0].is_none()) {
            timed_out.entry(key.clone()).or_default().push(row[1..].to_vec());
        }
        // A match that a timeout lets go has the time of whatever Flink came to next.
        if options.within.is_some() {
            rows.iter_mut().for_each(|row| _ = row.remove(row.len() - 2));
        }
    }
    out.retain(|_, rows| !rows.is_empty());
    [out, &mut *timed_out, late]
        .into_iter()
        .flat_map(|it| it.values_mut())
        .for_each(|rows| rows.sort());
    // Flink reports a partial match once for each step that it could have gone on with.
    timed_out.values_mut().for_each(Vec::dedup);
}
