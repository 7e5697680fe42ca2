//! Messages as bytes.
//!
//! Each is one frame, big-endian: a `u8` kind, a `u32` index, a `u64` number, and a body behind its
//! `i32` length. Only this file knows which field of a message goes where.

use std::io::{self, ErrorKind, Read, Write};

use super::{Notice, Purpose, Reply, Request, StatePart, Statement, ToWorker};

macro_rules! kinds {
    ($(#[$doc:meta])* $name:ident: $($kind:ident),*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        enum $name { $($kind),* }

        impl $name {
            #[allow(dead_code, reason = "only a test lists the kinds that are written")]
            const ALL: &[Self] = &[$(Self::$kind),*];
        }
    };
}

kinds! {
    /// In the order of `ToWorker.java`.
    In: Assign, RestoreShared, RestoreItem, RestoreBlock, RestoreFile, RestorePiece,
        RestoreManifest, RestoreInFlight, Input, EndOfEdge,
        AddSplit, NoMoreSplits, Begin, Discover, SiblingStatus, Probe, Clock,
        Open, Tick, Flush, Snapshot, Upload, Commit, Finish, Close
}

kinds! {
    /// In the order of `FromWorker.java`.
    Out: Output, Shared, Item, Block, Piece, EndOfFile, Manifest, Done, Fail, Metrics,
        Wake, FoundSplit, Discovered, Status, AskProbe, AskClock
}

impl ToWorker {
    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let [kind] = take(from)?;
        let kind = *In::ALL.get(usize::from(kind)).ok_or(ErrorKind::InvalidData)?;
        let index = u32::from_be_bytes(take(from)?) as usize;
        let number = u64::from_be_bytes(take(from)?);
        let mut body = vec![0; u32::from_be_bytes(take(from)?) as usize];
        from.read_exact(&mut body)?;

        let (statement, request) = (Self::Statement, Self::Request);
        let restore = |part| statement(Statement::Restore { operator: index, part });
        Ok(match kind {
            In::Assign => statement(Statement::Assign { json: body }),
            In::RestoreShared => restore(StatePart::Shared(body)),
            In::RestoreItem => restore(StatePart::Item(body)),
            In::RestoreBlock => restore(StatePart::Block { key_group: number as u32, bytes: body }),
            In::RestoreFile => restore(StatePart::File { id: number, name: body }),
            In::RestorePiece => restore(StatePart::Piece { id: number, bytes: body }),
            In::RestoreManifest => restore(StatePart::Manifest(body)),
            In::RestoreInFlight => restore(StatePart::InFlight(body)),
            In::Input => statement(Statement::Input { batch: body }),
            In::EndOfEdge => statement(Statement::EndOfEdge { edge: index }),
            In::AddSplit => statement(Statement::AddSplit { split: body }),
            In::NoMoreSplits => statement(Statement::NoMoreSplits),
            In::Begin => statement(Statement::Begin),
            In::Discover => statement(Statement::Discover { operator: index, state: body }),
            In::SiblingStatus => {
                statement(Statement::SiblingStatus { subtask: index, status: body })
            }
            In::Probe => statement(Statement::Probe { number }),
            In::Clock => statement(Statement::Clock { millis: number }),
            In::Open => request(Request::Open),
            In::Tick => request(Request::Tick),
            In::Flush => request(Request::Flush),
            In::Snapshot => {
                let purpose = match body[..] {
                    [0] => Purpose::Checkpoint,
                    [1] => Purpose::Savepoint,
                    [2] => Purpose::Stop,
                    _ => return Err(ErrorKind::InvalidData.into()),
                };
                request(Request::Snapshot { operator: index, checkpoint: number, purpose })
            }
            In::Upload => request(Request::Upload { operator: index, json: body }),
            In::Commit => request(Request::Commit { checkpoint: number }),
            In::Finish => request(Request::Finish),
            In::Close => request(Request::Close),
        })
    }
}

impl StatePart<&[u8]> {
    /// Writes it as a [`Statement::Restore`], for a jar to carry and its task to pass on.
    pub fn write_restore(&self, operator: usize, to: &mut dyn Write) -> io::Result<()> {
        let (kind, number, body) = match *self {
            Self::Shared(bytes) => (In::RestoreShared, 0, bytes),
            Self::Item(bytes) => (In::RestoreItem, 0, bytes),
            Self::Block { key_group, bytes } => (In::RestoreBlock, key_group.into(), bytes),
            Self::File { id, name } => (In::RestoreFile, id, name),
            Self::Piece { id, bytes } => (In::RestorePiece, id, bytes),
            Self::Manifest(bytes) => (In::RestoreManifest, 0, bytes),
            Self::InFlight(bytes) => (In::RestoreInFlight, 0, bytes),
        };
        write(to, kind as u8, operator, number, body)
    }
}

impl Reply<'_> {
    pub fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        let (kind, index, number, body): (_, _, _, &[u8]) = match *self {
            Self::Output { edge, channel, batch } => (Out::Output, edge, channel as u64, batch),
            Self::Shared(bytes) => (Out::Shared, 0, 0, bytes),
            Self::Item(bytes) => (Out::Item, 0, 0, bytes),
            Self::Block { key_group, following, bytes } => {
                (Out::Block, key_group as usize, following as u64, bytes)
            }
            Self::Metrics { json } => (Out::Metrics, 0, 0, json.as_bytes()),
            Self::Piece(bytes) => (Out::Piece, 0, 0, bytes),
            Self::EndOfFile { id } => (Out::EndOfFile, 0, id, &[]),
            Self::Manifest(bytes) => (Out::Manifest, 0, 0, bytes),
            Self::Done(next) => (Out::Done, 0, next as u64, &[]),
            Self::Fail { message, is_permanent } => {
                (Out::Fail, 0, is_permanent.into(), message.as_bytes())
            }
        };
        write(to, kind as u8, index, number, body)
    }
}

impl Notice<'_> {
    pub fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        let (kind, index, number, body): (_, _, _, &[u8]) = match *self {
            Self::Wake => (Out::Wake, 0, 0, &[]),
            Self::Metrics { json } => (Out::Metrics, 0, 0, json.as_bytes()),
            Self::FoundSplit { subtask, split } => (Out::FoundSplit, subtask, 0, split),
            Self::Discovered { state, is_last } => (Out::Discovered, 0, is_last.into(), state),
            Self::Status(bytes) => (Out::Status, 0, 0, bytes),
            Self::AskProbe => (Out::AskProbe, 0, 0, &[]),
            Self::AskClock => (Out::AskClock, 0, 0, &[]),
            Self::Fail { message, is_permanent } => {
                (Out::Fail, 0, is_permanent.into(), message.as_bytes())
            }
        };
        write(to, kind as u8, index, number, body)
    }
}

fn write(to: &mut dyn Write, kind: u8, index: usize, number: u64, body: &[u8]) -> io::Result<()> {
    let length = i32::try_from(body.len())
        .map_err(|_| io::Error::other("a batch or a piece of state is larger than 2 GiB"))?;
    to.write_all(&[kind])?;
    to.write_all(&(index as u32).to_be_bytes())?;
    to.write_all(&number.to_be_bytes())?;
    to.write_all(&length.to_be_bytes())?;
    to.write_all(body)
}

/// Reads the next `N` bytes.
pub(crate) fn take<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::{In, Out};

    fn check(ours: &[impl Debug], java: &str) {
        let (list, _) = java.split_once("enum Kind {").unwrap().1.split_once([';', '}']).unwrap();
        let theirs: Vec<_> = list.split(',').map(|it| it.trim().replace('_', "")).collect();
        let ours: Vec<_> = ours.iter().map(|kind| format!("{kind:?}").to_uppercase()).collect();
        assert_eq!(ours, theirs);
    }

    #[test]
    fn java_has_the_same_kinds_in_the_same_order() {
        check(In::ALL, include_str!("../../java/chainring/ToWorker.java"));
        check(Out::ALL, include_str!("../../java/chainring/FromWorker.java"));
    }
}
