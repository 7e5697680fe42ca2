//! Temporal and outer joins, lookups, side inputs, broadcast updates, and a backlog.

use std::sync::Arc;
use std::time::Duration;

use chainring::io::Hybrid;
use chainring::prelude::*;
use chainring::source::Source;
use chainring::{
    BoxError, BroadcastConnected, Cache, IntervalJoin, KeyedBroadcastConnected, KeyedWithBroadcast,
    SideInput, TemporalJoin, UpdateContext, WithBroadcast,
};

use super::{Shared, any, have, is};

fn joins<K: Key, A: Data, B: Data, U: Data>() {
    let temporal = || -> TemporalJoin<K, A, B> {
        let it = any::<KeyedStream<K, A>>().temporal_join(any::<KeyedStream<K, B>>());
        it.deletes_when(|_: &B| true).late_records(any::<SideOutput<A>>())
    };
    let interval = any::<IntervalJoin<K, A, B>>;
    is::<[DataStream<U>; 5]>([
        temporal().pairs(|_: &A, _: &B| any::<U>()),
        temporal().left_outer(|_: &A, _: Option<&B>| any::<U>()),
        interval().left_outer(|_: &A, _: Option<&B>| any::<U>()),
        interval().right_outer(|_: Option<&A>, _: &B| any::<U>()),
        interval().full_outer(|_: Option<&A>, _: Option<&B>| any::<U>()),
    ]);
}

fn lookups<K: Key, T: Data, V: Data>(long: Duration) {
    have!([Shared + Copy]: Cache);
    let (calls, cache) = (any::<Calls>().retries(1u32, long), Cache::new(1usize, long));
    let (it, key_of, call) =
        (any::<DataStream<T>>, |_: &T| any::<K>(), |_: K| async { any::<Fallible<V>>() });
    is::<DataStream<(T, V)>>(it().lookup(calls, cache, key_of, call));
    is::<DataStream<(T, V)>>(
        it().lookup_or(calls, cache, key_of, call, |_: &T, _: BoxError| any()),
    );
    is::<DataStream<V>>(
        any::<DataStream<K>>().async_map_or(calls, call, |_: K, _: BoxError| any()),
    );
}

fn side_inputs<K: Key, T: Data, B: Data + Default, S: Source>() {
    have!([Shared]: SideInput<B>);
    let side = || SideInput::new(any::<S>(), |_: &mut B, _: S::Record| ());
    is::<Fallible<Arc<B>>>(side().load(any::<&Subtask>()));
    is::<WithBroadcast<T, B>>(any::<DataStream<T>>().with_side_input(side()).preload(side()));
    is::<KeyedWithBroadcast<K, T, B>>(
        any::<KeyedStream<K, T>>().with_side_input(side()).preload(side()),
    );
}

fn updates<K: Key, T: Data, R: Data, B: Data + Default, S: Data, U: Data>() {
    let plain: BroadcastConnected<T, R, B> =
        any::<DataStream<T>>().connect_broadcast(any::<DataStream<R>>());
    is::<DataStream<U>>(plain.preload(any::<SideInput<B>>()).process(
        |_: T, _: &B, _: &mut Context<U>| Ok(()),
        |_: R, _: &mut B, _: &mut Context<U>| Ok(()),
    ));

    let keyed = || -> KeyedBroadcastConnected<K, T, R, B> {
        any::<KeyedStream<K, T>>()
            .connect_broadcast(any::<DataStream<R>>())
            .preload(any::<SideInput<B>>())
    };
    let on_record = |_: T, _: &B, _: &mut ValueState<S>, _: &mut KeyedContext<K, U>| Ok(());
    let on_timer = |_: Timer, _: &B, _: &mut ValueState<S>, _: &mut KeyedContext<K, U>| Ok(());
    let on_update = |_: R, _: &mut B, it: &mut UpdateContext<K, S, U>| {
        it.emit(any::<U>());
        it.emit_to(any::<SideOutput<T>>(), any::<T>());
        is::<(Option<i64>, &Subtask)>((it.event_time(), it.subtask()));
        it.for_each_key(|_: &mut ValueState<S>, _: &mut KeyedContext<K, U>| Ok(()));
        Ok(())
    };
    is::<DataStream<U>>(keyed().process(on_record, on_update));
    is::<DataStream<U>>(keyed().process_with_timers(on_record, on_timer, on_update));
}

fn backlog<B: Source, L: Source<Record = B::Record>>(env: Env) {
    let both: Hybrid<B, L> = Hybrid::new(any::<B>(), any::<L>(), any::<Timestamp>()).allow_gap();
    is::<DataStream<B::Record>>(
        env.source(both.event_time(|_: &B::Record| 0i64, any::<Watermarks>())),
    );
}
