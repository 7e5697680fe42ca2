//! Sources and sinks of one's own.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use chainring::sink::{OutputClosed, PartitionKey, Prepared, Sink, SinkWriter};
use chainring::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};
use chainring::source::{IntoSource, SourceExt, Timed};
use chainring::time::{EpochMillis, Watermarks};
use chainring::{Data, DataStream, Env, Fallible, Permanent, Rejected, Subtask};

use super::{Failure, Value, any, have, is};

/// These have only the required methods. What runs in a subtask is not `Send`.
struct Least;
struct InSubtask(PhantomData<Rc<()>>);

impl Source for Least {
    type Record = u8;
    type Split = u16;
    type Seen = u32;
    type Reader = InSubtask;

    fn discover(&self, _: &mut u32, _: &mut Discovery<u16>) -> Fallible<Found> {
        any()
    }
    fn reader(&self, _: &Subtask) -> Fallible<InSubtask> {
        any()
    }
}

impl SourceReader for InSubtask {
    type Record = u8;
    type Split = u16;

    fn poll(&mut self, _: SplitId, _: &mut u16, _: &mut SourceOutput<u8>) -> Fallible<Poll> {
        any()
    }
}

impl<T> Sink<T> for Least {
    type Writer = InSubtask;

    fn writer(&self, _: &Subtask) -> Fallible<InSubtask> {
        any()
    }
}

impl<T> SinkWriter<T> for InSubtask {
    type Commit = ();

    fn write(&mut self, _: T, _: Option<i64>) -> Fallible {
        any()
    }
}

fn source<S: Source, R: SourceReader, M: EpochMillis>(env: &Env, watermarks: Watermarks) {
    is::<fn(&S) -> &'static str>(S::name);
    is::<[fn(&S) -> bool; 4]>([S::replays, S::sequential, S::reopens, S::resumes_from_commits]);
    is::<fn(&mut R, SplitId, &mut R::Split, R::Split) -> Fallible>(R::revise);
    is::<Fallible>(any::<R>().drained(SplitId(0), any(), any::<&mut SourceOutput<R::Record>>()));
    is::<fn(&mut R, &R::Split) -> Fallible>(R::restored);
    is::<fn(&mut R, std::time::Instant) -> bool>(R::is_current);
    is::<fn(&R, &R::Split) -> Option<String>>(R::describe);
    is::<fn(&mut R, &[R::Split]) -> Fallible>(R::committed);

    have!(<S> [IntoSource<Source = S>]: S, Timed<S>);
    is::<Timed<S>>(any::<S>().event_time(|_: &S::Record| any::<M>(), watermarks));
    is::<Timed<S>>(any::<S>().watermarks(watermarks));
    is::<[DataStream<S::Record>; 2]>([env.source(any::<S>()), env.source(any::<Timed<S>>())]);
}

fn reading<T: Data>(long: Duration) {
    have!([Value + Copy]: Found, Poll);
    have!([Value + Copy + Hash + Ord]: SplitId);
    have!([Debug]: Discovery<u8>, SourceOutput<u8>);
    is::<[Found; 2]>([Found::All, Found::SoFar(long)]);
    is::<[Poll; 4]>([Poll::More, Poll::Pending, Poll::Fetching, Poll::Done]);
    is::<[Poll; 2]>([Poll::Sleep(long), Poll::Throttled(long)]);
    is::<Poll>(Poll::Dormant);
    is::<(Poll, bool)>((Poll::DoneForNow, any::<chainring::Subtask>().outlives_its_input));
    is::<usize>(SplitId(0).0);

    let mut found = Discovery::<T>::new(1usize);
    found.add(any::<T>());
    is::<(usize, Vec<T>)>((found.parallelism(), found.into_splits()));
    let mut found = Discovery::<T>::after(3usize, 1usize);
    found.revise(found.next_id(), any::<T>());
    is::<bool>(found.was_complete());
    let found = found.restored(std::time::UNIX_EPOCH);
    is::<Option<std::time::SystemTime>>(found.restored_from());
    is::<(Vec<T>, Vec<(SplitId, T)>)>(found.into_parts());

    let mut out = SourceOutput::<T>::new(1usize, any::<Waker>());
    out.emit(any::<T>());
    out.emit_at(any::<T>(), 0i64);
    out.extend(any::<Vec<T>>());
    out.watermark(0i64);
    out.reject(any::<Rejected>());
    is::<(usize, &Waker)>((out.room(), out.waker()));
    is::<(Vec<T>, Vec<Rejected>)>(out.take());
}

fn writing<T, S: Sink<T>, W: SinkWriter<T>>() {
    is::<fn(&S) -> &'static str>(S::name);
    is::<[fn(&mut W) -> Fallible; 2]>([W::flush, W::checkpoint_complete]);
    is::<fn(&S) -> Option<PartitionKey<T>>>(S::partition_key);
    is::<fn(&mut W) -> Fallible>(W::start);
    have!([Debug]: PartitionKey<u8>);
    is::<PartitionKey<T>>(PartitionKey::new(|_: &T| "key"));
    is::<fn(&mut W, i64) -> Fallible>(W::watermark);
    is::<fn(&mut W, &mut Prepared<W::Commit>) -> Fallible>(W::prepare);
    is::<fn(&mut W, W::Commit) -> Fallible>(W::commit);

    have!([Debug]: Prepared<u8>);
    let mut prepared = Prepared::<T>::new(true);
    prepared.ready(any::<T>());
    prepared.unfinished(any::<T>());
    is::<(bool, (Vec<T>, Vec<T>))>((prepared.is_last(), prepared.into_parts()));

    have!([Failure + Copy + Default]: OutputClosed);
    is::<OutputClosed>(OutputClosed);
    have!([Failure]: Permanent);
    is::<[Permanent; 2]>([Permanent::new("why"), Permanent::new(any::<std::io::Error>())]);
}
