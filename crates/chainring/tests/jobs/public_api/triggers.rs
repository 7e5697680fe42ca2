//! Triggers, evictors, and windows that time alone does not decide.

use std::ops::Range;
use std::time::Duration;

use chainring::window::{
    Action, ByTime, CappedSession, ContinuousTrigger, CountEvictor, CountTrigger, CustomWindows,
    DynamicSession, Evicting, Evictor, Firings, Global, OnClose, OrOnClose, Purging, Session,
    TimeEvictor, Trigger, TriggerContext, Triggered, Unevicted, Untriggered, Window,
    WindowAssigner, WindowKind, WindowedStream,
};
use chainring::{Data, Key, KeyedStream, Timer, ValueState};

use super::{Shared, Value, any, have, is};

fn assigners<K: Key, T: Data>(long: Duration) {
    have!(<T> [WindowAssigner<T>]: Global, CappedSession, DynamicSession<T>, CustomWindows<T>, Session);
    is::<CappedSession>(Session::new(long).max_length(long).processing_time());
    is::<DynamicSession<T>>(
        Session::with_gap(move |_: &T| long).max_length(long).processing_time(),
    );
    let own = CustomWindows::new(|_: &T, _: i64| any::<Vec<Range<i64>>>());
    is::<CustomWindows<T>>(own.merging().processing_time());
    is::<WindowedStream<K, T, ByTime<T, Triggered<T, OnClose>>>>(
        any::<KeyedStream<K, T>>().window(Global),
    );
}

fn triggers<K: Key, T: Data, F: Firings<T>, G: Trigger<T>>(long: Duration) {
    have!(<T> [Firings<T>]: Untriggered, Triggered<T, G>);
    have!(<T> [Trigger<T> + Shared + Copy]: OnClose, CountTrigger, ContinuousTrigger);
    have!(<T> [WindowKind<T>]: ByTime<T, Triggered<T, G>>);
    is::<CountTrigger>(CountTrigger::new(1u64));
    is::<[ContinuousTrigger; 2]>([
        ContinuousTrigger::event_time(long),
        ContinuousTrigger::processing_time(long),
    ]);
    let windows = any::<WindowedStream<K, T, ByTime<T, F>>>().allowed_lateness(long);
    is::<WindowedStream<K, T, ByTime<T, Triggered<T, Purging<OrOnClose<G>>>>>>(
        windows.trigger(Purging(OrOnClose(any::<G>()))),
    );
}

fn evictors<K: Key, T: Data, W: Unevicted<T>>(long: Duration) {
    have!(<T> [Evictor<T> + Shared + Copy]: CountEvictor, TimeEvictor);
    have!(<T> [WindowKind<T>]: Evicting<T, W>);
    let it = any::<WindowedStream<K, T, W>>;
    is::<[WindowedStream<K, T, Evicting<T, W>>; 3]>([
        it().evict_before(CountEvictor::new(1usize)),
        it().evict_after(TimeEvictor::new(long)),
        it().evict_around(Own, Own),
    ]);
}

struct Own;

impl<T> Evictor<T> for Own {
    fn evict(&self, _: &mut Vec<(i64, T)>, _: Window) {}
}

impl<T> Trigger<T> for Own {
    type State = u8;

    fn on_record(&self, _: &T, _: &mut ValueState<u8>, it: &mut TriggerContext<'_>) -> Action {
        is::<(Range<i64>, bool, i64)>((it.window(), it.is_closed(), it.processing_time()));
        is::<[Option<i64>; 2]>([it.event_time(), it.watermark()]);
        it.set_timer(any::<Timer>());
        it.delete_timer(any::<Timer>());
        Action::Continue | Action::Fire
    }
    fn on_timer(&self, _: Timer, _: &mut ValueState<u8>, _: &mut TriggerContext<'_>) -> Action {
        have!([Value + Copy]: Action);
        is::<[bool; 2]>([Action::Purge.fires(), Action::Purge.purges()]);
        Action::FireAndPurge
    }
    fn on_close(&self, _: &mut ValueState<u8>, _: &mut TriggerContext<'_>) -> Action {
        any()
    }
    fn merge(&self, _: &mut ValueState<u8>, _: Option<u8>, _: &mut TriggerContext<'_>) {}
}
