//! The messages between a Flink task and its worker. `Frame.java` is the other end.
//!
//! They take turns on one socket. The task sends any number of *statements* and then a *request*;
//! the worker writes nothing until it has read the request, and ends its replies with `Done` or
//! `Fail`. So neither can wait for the other for ever. A second socket takes *notices*, which the
//! worker sends at any time.

use std::io::{self, Read, Write};

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// In the order of `Frame.java`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kind { $($(#[$doc])* $kind,)* }

        const KINDS: &[Kind] = &[$(Kind::$kind),*];
    };
}

kinds! {
    /// The first statement: the job, and this task's part in it, as JSON.
    Assign,
    /// An item of the state of operator `subject`. A statement, or a reply to `Snapshot`.
    Item,
    /// Keyed state. As a statement, of operator `subject` and group `number`. As a reply, of group
    /// `subject`, which has `number` more blocks.
    Block,
    /// The state of operator `subject` that all its subtasks share. Also a reply.
    Shared,
    /// A batch that operator `subject` had in flight, from a savepoint of the embedded host.
    InFlight,
    /// Input. As a reply, output for lane `number` of edge `subject`.
    Batch,
    /// The input edge `number` has ended.
    End,
    /// A split for the source. As a notice, one that was found for subtask `subject`.
    Split,
    /// There will be no more splits.
    LastSplit,
    /// The source has its first splits, and may read.
    Begin,
    /// Look for the splits of operator `subject`, from the state in the body if there is one.
    Discover,
    /// The standing of the source's subtask `subject`. As a notice, this subtask's own.
    Standing,
    /// The source may send the probe `number`. As a notice, it asks for one.
    Probe,
    /// The JobManager's clock has read `number`. As a notice, it asks for a reading.
    Clock,

    /// All state has come.
    Open,
    /// Process the input, do what is due, and flush.
    Tick,
    /// Process the input and flush, before a barrier.
    Flush,
    /// Give the state of operator `subject` at checkpoint `number`. A savepoint has a body: one
    /// byte, which is 1 if the job stops.
    Snapshot,
    /// Checkpoint `number` is complete.
    Commit,
    /// The input has ended, or the source is being drained.
    Finish,
    /// Close the operators, and give the last `Figures`.
    Close,

    /// The request is answered, and `number` is a [`Next`].
    Done,
    /// The body says why the chain cannot go on. `number` is 1 if a restart would not help.
    Fail,
    /// A notice that asks for a `Tick`.
    Wake,
    /// A notice with the meters, as JSON.
    Figures,
    /// A notice that ends a look for splits, with the state after it. `number` is 1 for the last.
    Found,
}

/// What a worker wants after a request. In the order of `Worker.java`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// A tick, at once.
    More,
    /// Nothing until there is input or it says `Wake`.
    Wait,
    /// Nothing: the chain has finished.
    Ended,
}

pub(crate) struct Frame {
    pub kind: Kind,
    pub subject: usize,
    pub number: u64,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let [kind] = take(from)?;
        let kind = *KINDS.get(usize::from(kind)).ok_or(io::ErrorKind::InvalidData)?;
        let subject = u32::from_be_bytes(take(from)?) as usize;
        let number = u64::from_be_bytes(take(from)?);
        let mut body = vec![0; u32::from_be_bytes(take(from)?) as usize];
        from.read_exact(&mut body)?;
        Ok(Self { kind, subject, number, body })
    }
}

pub(crate) fn take<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

impl Kind {
    pub fn write(
        self,
        to: &mut dyn Write,
        subject: usize,
        number: u64,
        body: &[u8],
    ) -> io::Result<()> {
        let length = i32::try_from(body.len())
            .map_err(|_| io::Error::other("a batch or a piece of state is larger than 2 GiB"))?;
        to.write_all(&[self as u8])?;
        to.write_all(&(subject as u32).to_be_bytes())?;
        to.write_all(&number.to_be_bytes())?;
        to.write_all(&length.to_be_bytes())?;
        to.write_all(body)
    }
}

#[cfg(test)]
mod tests {
    use super::KINDS;

    #[test]
    fn java_has_the_same_kinds_in_the_same_order() {
        let java = include_str!("../java/chainring/Frame.java");
        let (list, _) = java.split_once("enum Kind {").unwrap().1.split_once('}').unwrap();
        let theirs: Vec<_> = list.split(',').map(|it| it.trim().replace('_', "")).collect();
        let ours: Vec<_> = KINDS.iter().map(|kind| format!("{kind:?}").to_uppercase()).collect();
        assert_eq!(ours, theirs);
    }
}
