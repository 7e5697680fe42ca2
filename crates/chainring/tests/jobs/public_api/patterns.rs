//! Patterns and their matches.

use std::time::Duration;

use chainring::pattern::{AfterMatch, Match, Pattern, PatternStream};
use chainring::{Context, Data, DataStream, Fallible, Key, KeyedStream, SideOutput};

use super::{Value, any, have, is};

fn write<T: 'static>(long: Duration) -> Pattern<T> {
    let yes = |_: &T| true;
    have!([Value + Copy + Default]: AfterMatch);
    is::<[AfterMatch; 3]>([
        AfterMatch::NoSkip,
        AfterMatch::SkipToNext,
        AfterMatch::SkipPastLastEvent,
    ]);
    is::<[AfterMatch; 2]>([AfterMatch::SkipToFirst("a"), AfterMatch::SkipToLast("a")]);
    let it =
        Pattern::begin("a", yes).next("b", yes).followed_by("c", yes).followed_by_any("d", yes);
    let it = it.not_next("e", yes).not_followed_by("f", yes).and(|_: &T, _: &Match<'_, T>| true);
    let it = it.times(2u32).times_in(2u32..).one_or_more().optional().greedy().consecutive();
    let it = it.allow_combinations().until(yes).within(long);
    it.after_match(any::<AfterMatch>()).max_partial_matches(1usize)
}

fn read<T>(found: &Match<'_, T>) {
    is::<[Option<&T>; 2]>([found.first("a"), found.last("a")]);
    is::<[Option<&T>; 2]>([found.events("a").next_back(), found.all().next_back()]);
    is::<(&T, usize, usize)>((&found["a"], found.events("a").len(), found.all().len()));
}

fn find<K: Key, T: Data, U: Data>() {
    let it = || -> PatternStream<K, T> {
        any::<KeyedStream<K, T>>().pattern(any::<Pattern<T>>()).late_records(any::<SideOutput<T>>())
    };
    let each = |_: &K, _: &Match<'_, T>, _: &mut Context<U>| any::<Fallible>();
    is::<DataStream<U>>(it().select(|_: &Match<'_, T>| any::<U>()));
    is::<[DataStream<U>; 2]>([it().process(each), it().process_with_timeouts(each, each)]);
}
