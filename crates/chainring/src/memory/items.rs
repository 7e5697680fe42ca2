//! A source of records that are all known beforehand.

use std::sync::Arc;

use crate::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};
use crate::{Data, Fallible, Permanent, Subtask};

/// Its one split is the index of the next record.
#[derive(Clone)]
pub(crate) struct Items<T>(pub Arc<[T]>);

impl<T: Data> Source for Items<T> {
    type Record = T;
    type Split = usize;
    type Seen = ();
    type Reader = Self;

    fn discover(&self, _: &mut (), found: &mut Discovery<usize>) -> Fallible<Found> {
        found.add(0);
        Ok(Found::All)
    }

    fn reader(&self, _: &Subtask) -> Fallible<Self> {
        Ok(self.clone())
    }

    fn name(&self) -> &'static str {
        "items"
    }

    fn resumes_from_commits(&self) -> bool {
        false
    }
}

impl<T: Data> SourceReader for Items<T> {
    type Record = T;
    type Split = usize;

    fn poll(&mut self, _: SplitId, next: &mut usize, out: &mut SourceOutput<T>) -> Fallible<Poll> {
        let end = self.0.len().min(*next + out.room());
        out.extend(self.0[*next..end].iter().cloned());
        *next = end;
        Ok(if end == self.0.len() { Poll::Done } else { Poll::More })
    }

    fn restored(&mut self, next: &usize) -> Fallible {
        match self.0.len() {
            len if len < *next => {
                Err(Permanent::new(format!("it had read {next} items, and now has {len}")).into())
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fewer_items_than_were_read_are_a_permanent_error() {
        let mut items = Items(Arc::from([1u8, 2]));
        assert!(items.restored(&2).is_ok());
        assert!(items.restored(&3).unwrap_err().is::<Permanent>());
    }
}
