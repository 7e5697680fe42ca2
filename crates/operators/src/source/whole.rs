//! Reads a bounded source from its start to its end, outside a job's streams.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Wake;
use std::thread::{self, Thread};
use std::time::Duration;

use chainring_chain::{Fallible, Permanent, Subtask};

use super::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};

const RECORDS_PER_POLL: usize = 1024;

/// A wait is cut into such pieces, to look whether the job has been cancelled.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Gives `each` every record, one split after another. It blocks, and fails at a bad record.
pub fn read_whole<S: Source>(
    source: &S,
    subtask: &Subtask,
    mut each: impl FnMut(S::Record) -> Fallible,
) -> Fallible {
    let mut found = Discovery::new(1);
    if source.discover(&mut S::Seen::default(), &mut found)? != Found::All {
        let why = "this source must end: do not `follow` its files, and make a topic `bounded`";
        return Err(Permanent::new(why).into());
    }
    let mut alone = subtask.clone();
    (alone.index, alone.parallelism, alone.checkpointing) = (0, 1, false);
    let mut reader = source.reader(&alone)?;
    let mut out = SourceOutput::new(RECORDS_PER_POLL, Arc::new(Unpark(thread::current())).into());
    let mut splits = VecDeque::from_iter(found.into_splits().into_iter().enumerate());
    while let Some((number, split)) = splits.front_mut() {
        let poll = reader.poll(SplitId(*number), split, &mut out)?;
        let (records, rejected) = out.take();
        if let Some(rejected) = rejected.into_iter().next() {
            return Err(rejected.into());
        } else if subtask.is_cancelled() {
            return Err("the job was cancelled".into());
        }
        records.into_iter().try_for_each(&mut each)?;
        match poll {
            Poll::More => {}
            Poll::Done | Poll::DoneForNow | Poll::Dormant => _ = splits.pop_front(),
            Poll::Pending | Poll::Fetching => thread::park_timeout(LONGEST_PAUSE),
            Poll::Sleep(pause) | Poll::Throttled(pause) => {
                thread::park_timeout(pause.min(LONGEST_PAUSE))
            }
        }
    }
    Ok(())
}
