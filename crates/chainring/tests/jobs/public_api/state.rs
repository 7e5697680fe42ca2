//! State that expires, is counted, and is read or written outside a job.

use std::path::PathBuf;
use std::time::Duration;

use chainring::prelude::*;
use chainring::savepoint::{Entry, Function, Savepoint};
use chainring::source::Source;
use chainring::testing::{Harness, StateCount};
use chainring::{Expiring, ExpiringList, ExpiringMap, Result, Sweep, WithEntryTtl};

use super::{Value, any, have, is};

fn expire<K: Key, T: Data, S: Expiring, U: Data, P: KeyedProcess<K, T, State = S>>(long: Duration) {
    let it = any::<KeyedStream<K, T>>;
    is::<KeyedStream<K, T>>(it().state_ttl_in_event_time(long));
    is::<[DataStream<T>; 4]>([
        it().in_event_time_order(),
        it().deduplicate(long),
        it().deduplicate_in_processing_time(long),
        it().deduplicate_with_late_records(long, any::<SideOutput<T>>()),
    ]);
    is::<[WithEntryTtl<K, T>; 2]>([it().entry_ttl(long), it().entry_ttl_in_event_time(long)]);

    let it = any::<WithEntryTtl<K, T>>;
    let on_record = |_: T, _: &mut ValueState<S>, _: &mut KeyedContext<K, U>| Ok(());
    let on_timer = |_: Timer, _: &mut ValueState<S>, _: &mut KeyedContext<K, U>| Ok(());
    is::<[DataStream<U>; 2]>([
        it().process(on_record),
        it().process_with_timers(on_record, on_timer),
    ]);
    is::<DataStream<P::Out>>(it().process_with(|_: &Subtask| Ok(any::<P>())));
    any::<S>().sweep(any::<&mut Sweep>());
    is::<bool>(any::<S>().is_spent());
}

fn collections<K: Data + Ord, V: Data + Default>(
    mut map: ExpiringMap<K, V>,
    mut list: ExpiringList<V>,
) {
    have!([Expiring + Default]: ExpiringMap<K, V>, ExpiringList<V>, (ExpiringList<V>, ExpiringList<K>));
    is::<[Option<V>; 3]>([map.get(&any::<K>()), map.insert(any(), any()), map.remove(&any::<K>())]);
    is::<(bool, u8)>((map.contains_key(&any::<K>()), map.update(any(), |_: &mut V| 0u8)));
    is::<Vec<(K, V)>>(map.iter().chain(map.range(any::<K>()..)).collect());
    map.retain(|_: &K, _: &V| true);
    list.push(any::<V>());
    list.retain(|_: &V| true);
    is::<(Option<V>, Vec<V>)>((list.pop_front(), list.iter().collect()));
    is::<[(usize, bool); 2]>([(map.len(), map.is_empty()), (list.len(), list.is_empty())]);
    map.clear();
    list.clear();
}

fn rank<K: Key, T: Data>() {
    let it = any::<KeyedStream<K, T>>;
    is::<[DataStream<T>; 2]>([it().min_by(|_: &T| 0.5), it().max_by(|_: &T| 0.5)]);
    is::<DataStream<(K, Vec<T>)>>(it().top(3usize, |_: &T| 0.5));
}

fn count(mut job: Harness, count: StateCount) {
    have!([Value + Copy + Default]: StateCount);
    is::<[Result<StateCount>; 2]>([job.state(), job.state_of("name")]);
    is::<[u64; 3]>([count.keys, count.timers, count.bytes]);
}

fn savepoints<K: Key, S: Data, L: Key, U: Data, R: Source>(entry: Entry<K, S>) -> Result<PathBuf> {
    use Function::{
        Aggregate, Count, Fold, Max, Min, Process, ProcessWithBroadcast, Reduce, Sum, Top,
    };
    have!([Value + Copy]: Function);
    is::<[Function; 10]>([
        Process,
        ProcessWithBroadcast,
        Reduce,
        Fold,
        Aggregate,
        Count,
        Sum,
        Min,
        Max,
        Top,
    ]);
    is::<(K, Option<S>, Vec<Timer>)>((entry.key, entry.value, entry.timers));
    is::<Entry<K, U>>(Entry::new(any::<K>(), any::<S>()).map(|_: S| any::<U>()));

    is::<[Savepoint; 2]>([Savepoint::new(), Savepoint::default()]);
    let mut it = Savepoint::open("path")?.memory_budget(1usize).max_parallelism(1u16);
    is::<Vec<&str>>(it.operators());
    is::<Vec<Result<Entry<K, S>>>>(it.read::<K, S>("name")?.collect());
    it.edit("name", |_: Entry<K, S>| any::<Vec<Entry<L, U>>>())?;
    it.add("name", Sum, any::<Vec<(K, S)>>())?;
    it.add("name", Sum, any::<Vec<Entry<K, S>>>())?;
    it.add_from("name", Sum, any::<R>(), |_| any::<K>(), |_: R::Record, _: &mut Entry<K, S>| ())?;
    is::<Option<U>>(it.broadcast("name")?);
    it.set_broadcast("name", &any::<U>())?;
    it.remove("name")?;
    it.write("path")
}
