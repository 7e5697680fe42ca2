//! Time, windows and aggregates.

use std::fmt::Display;
use std::hash::Hash;
use std::ops::AddAssign;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use chainring::aggregate::{
    Aggregate, ApproxDistinct, ApproxQuantiles, Count, Max, Min, Quantiles, Sum,
};
use chainring::time::{self, EpochMillis, ParseDurationError, ParseTimestampError};
use chainring::time::{Timestamp, WatermarkGenerator, WatermarkStrategy, Watermarks};
use chainring::window::{Assigner, ByCount, ByTime, TwoStage, WindowKind, WindowedStream};
use chainring::window::{Calendar, Firing, Session, Sliding, Tumbling, Window, Windowed};
use chainring::{Context, Data, DataStream, Either, Fallible, Key, KeyedStream, SideOutput};

use super::{Failure, Shared, Value, any, have, is};

const DURATIONS: [Duration; 5] =
    [time::millis(1u64), time::seconds(1u64), time::minutes(1u64), time::hours(1), time::days(1)];

const EPOCH: i64 = Timestamp::from_millis(0i64).as_millis();

struct OwnTime;

impl EpochMillis for OwnTime {
    fn epoch_millis(self) -> i64 {
        0
    }
}

impl<T> WatermarkGenerator<T> for OwnTime {
    fn on_record(&mut self, _: &T, _: i64) -> Option<i64> {
        None
    }
    fn on_silence(&mut self, _: i64) -> Option<i64> {
        None
    }
}

fn times(long: Duration) {
    is::<Result<Duration, ParseDurationError>>(time::parse_duration("1s"));
    have!([Failure + Value]: ParseDurationError, ParseTimestampError);
    have!([EpochMillis]: i64, u64, Timestamp, SystemTime);
    have!([Key + Value + Copy + Default + Ord + Display + From<i64> + Into<i64>]: Timestamp);
    have!([FromStr<Err = ParseTimestampError>]: Timestamp);

    have!([Value + Copy]: Watermarks);
    is::<Watermarks>(Watermarks::ascending().max_ahead(long));
    is::<Watermarks>(Watermarks::bounded(long).idle_after(long).max_drift(long).per_record());

    let own = Watermarks::custom(|| |_: &u8, time: i64| Some(time)).idle_after(long);
    is::<WatermarkStrategy<u8>>(own.max_drift(long).max_ahead(long).per_record().clone());
    is::<[WatermarkStrategy<u8>; 2]>([
        Watermarks::custom(|| OwnTime),
        Watermarks::ascending().into(),
    ]);

    have!([Assigner + Shared]: Calendar);
    is::<[Calendar; 3]>([Calendar::days("UTC"), Calendar::weeks("UTC"), Calendar::months("UTC")]);
    is::<Calendar>(Tumbling::new(long).in_zone("UTC").every(2u32).offset(long).processing_time());
    is::<Calendar>(Sliding::new(long, long).in_zone("UTC"));
    have!([Assigner + Shared + Copy]: Tumbling, Sliding, Session);
    is::<Tumbling>(Tumbling::new(long).offset(long).processing_time());
    is::<Sliding>(Sliding::new(long, long).offset(long).processing_time());
    is::<Session>(Session::new(long).processing_time());
}

fn assign<K: Key, T: Data, B: Data>(windows: impl Assigner + Copy, long: Duration) {
    let (all, keyed) = (any::<DataStream<T>>, any::<KeyedStream<K, T>>);
    have!(<T> [WindowKind<T>]: ByTime<T>, ByCount);
    is::<WindowedStream<K, T, ByTime<T>>>(keyed().window(windows));
    is::<WindowedStream<K, T, ByCount>>(keyed().count_window(1u64));
    is::<WindowedStream<K, T, ByCount>>(keyed().sliding_count_window(2u64, 1u64));
    is::<WindowedStream<(), T>>(all().window_all(windows));
    is::<WindowedStream<(), T, ByCount>>(all().count_window_all(1u64));
    is::<WindowedStream<(), T, ByCount>>(all().sliding_count_window_all(2u64, 1u64));
    is::<WindowedStream<K, Either<T, B>>>(keyed().window_join(any::<KeyedStream<K, B>>(), windows));

    let it = any::<WindowedStream<K, T>>().allowed_lateness(long).early_results(long);
    let it: WindowedStream<K, T> = it.late_records(any::<SideOutput<T>>());
    is::<TwoStage<K, T>>(it.two_stage());
}

fn compute<K: Key, T: Data, W: WindowKind<T>, S: Data, N, V, A: Aggregate<T>>()
where
    N: Data + Default + AddAssign,
    V: Data + PartialOrd,
{
    macro_rules! aggregated {
        ($($type:ty),*) => {$(
            is::<DataStream<Windowed<K, A::Out>>>(any::<$type>().aggregate(any::<A>()));
            is::<DataStream<Windowed<K, u64>>>(any::<$type>().count());
            is::<DataStream<Windowed<K, N>>>(any::<$type>().sum(|_: &T| any::<N>()));
            is::<DataStream<Windowed<K, V>>>(any::<$type>().min(|_: &T| any::<V>()));
            is::<DataStream<Windowed<K, V>>>(any::<$type>().max(|_: &T| any::<V>()));
        )*};
    }
    aggregated!(WindowedStream<K, T, W>, TwoStage<K, T>);

    let it = any::<WindowedStream<K, T, W>>;
    is::<DataStream<Windowed<K, T>>>(it().reduce(|first: T, _: T| first));
    is::<DataStream<Windowed<K, S>>>(it().fold(any::<S>(), |_: &mut S, _: T| ()));
    is::<DataStream<S>>(it().process(|_: &K, _: Window, _: &[T], _: &mut Context<S>| Ok(())));
    is::<DataStream<S>>(it().process_with_state(
        |_: &K, _: Window, _: &[T], _: &mut chainring::ValueState<S>, _: &mut Context<S>| Ok(()),
    ));
    is::<[DataStream<Windowed<K, T>>; 2]>([it().min_by(|_: &T| 0.5), it().max_by(|_: &T| 0.5)]);
    is::<DataStream<Windowed<K, Vec<T>>>>(it().top(3usize, |_: &T| 0.5));

    have!(<T, K> [Aggregate<T, Out = u64> + Shared + Copy]: ApproxDistinct<fn(&T) -> K>);
    have!(<T> [Aggregate<T, Out = Quantiles> + Shared + Copy]: ApproxQuantiles<fn(&T) -> f64>);
    have!([Data + Shared]: Quantiles);
    is::<(f64, u64)>((any::<Quantiles>().quantile(0.5f64), any::<Quantiles>().count()));
    have!(<T> [Aggregate<T, Acc = u64, Out = u64> + Shared + Copy]: Count);
    have!(<T, N> [Aggregate<T, Acc = N, Out = N> + Shared + Copy]: Sum<fn(&T) -> N>);
    have!(<T, V> [Aggregate<T, Acc = Option<V>, Out = V> + Shared + Copy]: Min<fn(&T) -> V>, Max<fn(&T) -> V>);
    have!(<T, N> [Aggregate<T, Out = (u64, N)>]: (Count, Sum<fn(&T) -> N>));
    have!(<T> [Aggregate<T>]: (A, A, A), (A, A, A, A));
    is::<(Count, Sum<u8>, Min<u8>, Max<u8>)>((Count, Sum(0), Min(0), Max(0)));
}

fn join<K: Key, A: Data, B: Data, W: WindowKind<Either<A, B>>, U: Data>() {
    let it = any::<WindowedStream<K, Either<A, B>, W>>;
    let group = |_: &K, _: Window, _: &[A], _: &[B], _: &mut Context<U>| any::<Fallible>();
    is::<DataStream<U>>(it().pairs(|_: &A, _: &B| any::<U>()));
    is::<DataStream<U>>(it().co_group(group));
}

fn results<K: Key, V: Data>(window: Window, result: Windowed<K, V>) {
    have!([Data + Value + Copy + Hash]: Window, Firing);
    have!([Data]: Windowed<K, V>);
    have!([Value + Ord]: Windowed<u8, u8>, Firing);
    is::<[i64; 4]>([window.start, window.end, result.start, result.end]);
    is::<[Firing; 5]>([window.firing, result.firing, Firing::Early, Firing::OnTime, Firing::Late]);
    is::<(K, V)>((result.key, result.value));
}

struct Own;

impl<T> Aggregate<T> for Own {
    type Acc = u8;
    type Out = u16;

    fn create(&self) -> u8 {
        any()
    }
    fn add(&self, _: &mut u8, _: &T) {}
    fn merge(&self, _: &mut u8, _: &u8) {}
    fn result(&self, _: &u8) -> u16 {
        any()
    }
}
