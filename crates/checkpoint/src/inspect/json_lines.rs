use std::io::{self, BufWriter, Write};

use chainring_codec::{Json, decode, from_slice};
use chainring_store::{KeyedBlock, KeyedState, Page, Scan, group_at};
use serde::Serialize;

use crate::format::Part;
use crate::{Error, Snapshot};

#[derive(Serialize)]
#[serde(untagged)]
enum Line {
    Keyed {
        subtask: u32,
        group: u32,
        watermark: i64,
        key: Json,
        state: Json,
        last_written: Option<i64>,
    },
    Item {
        subtask: u32,
        item: Json,
    },
    Broadcast {
        subtask: u32,
        broadcast: Json,
    },
    Enumerator {
        enumerator: Json,
    },
    InFlight {
        subtask: u32,
        in_flight: Json,
        records: Vec<Json>,
    },
}

/// Why the lines of a record end early.
enum Stop {
    Undecodable(chainring_codec::Error),
    Other(Error),
}

impl From<chainring_codec::Error> for Stop {
    fn from(cause: chainring_codec::Error) -> Self {
        Self::Undecodable(cause)
    }
}

impl From<chainring_store::Error> for Stop {
    fn from(cause: chainring_store::Error) -> Self {
        Self::Other(cause.into())
    }
}

type Print<'a> = &'a mut dyn FnMut(Line) -> Result<(), Stop>;

impl Snapshot {
    /// Streams one operator's state as JSON Lines: a line for each key and each other value.
    ///
    /// `operator` is an id, or else a name that only one operator has.
    pub fn write_json_lines(&self, operator: &str, out: impl Write) -> Result<(), Error> {
        let wanted = self.find_operator(operator)?;
        let mut out = BufWriter::new(out);
        let key_groups = self.metadata().operators[wanted].key_groups;
        let print =
            &mut |line| write_line(&mut out, &line).map_err(|it| Stop::Other(Error::Output(it)));
        self.scan(
            |place| place == wanted,
            None,
            |_, subtask, part| {
                print_part(subtask, key_groups, part, print).map_err(|stop| match stop {
                    Stop::Undecodable(cause) => {
                        Error::Undecodable { id: operator.to_owned(), cause }
                    }
                    Stop::Other(error) => error,
                })
            },
        )?;
        out.flush().map_err(Error::Output)
    }

    fn find_operator(&self, wanted: &str) -> Result<usize, Error> {
        let stored = &self.metadata().operators;
        let named: Vec<_> =
            (0..stored.len()).filter(|&place| stored[place].name == wanted).collect();
        match (stored.iter().position(|operator| operator.id == wanted), &named[..]) {
            (Some(place), _) | (None, &[place]) => Ok(place),
            _ => Err(Error::UnknownOperator {
                wanted: wanted.to_owned(),
                ids: stored.iter().map(|operator| operator.id.clone()).collect(),
            }),
        }
    }
}

fn print_part(subtask: u32, key_groups: u32, part: Part, print: Print<'_>) -> Result<(), Stop> {
    match part {
        Part::Item(bytes) => print(Line::Item { subtask, item: from_slice(&bytes)? }),
        Part::Broadcast(bytes) => {
            print(Line::Broadcast { subtask, broadcast: from_slice(&bytes)? })
        }
        Part::Enumerator(bytes) => print(Line::Enumerator { enumerator: from_slice(&bytes)? }),
        Part::InFlight(bytes) => {
            let (mut rest, mut records) = (&bytes[..], Vec::new());
            let in_flight = decode(&mut rest)?;
            while !rest.is_empty() {
                records.push(decode(&mut rest)?);
            }
            print(Line::InFlight { subtask, in_flight, records })
        }
        Part::Block(KeyedBlock { group, watermark, entries, .. }) => {
            let bytes = entries.read()?;
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let (key, state, last_written) = decode(&mut rest)?;
                print(Line::Keyed { subtask, group, watermark, key, state, last_written })?;
            }
            Ok(())
        }
        Part::Keyed(KeyedState { runs, watermark, .. }) => {
            let mut scan = Scan::new(&runs)?;
            while let Some((row, segment)) = scan.next_row()? {
                let Some(value) = row.value() else { continue };
                let state = match &segment.pages(&value)?[..] {
                    [] => from_slice(value.state)?,
                    pages => from_slice(&Page::inline::<Stop>(value.state, pages)?)?,
                };
                let (group, key) = (group_at(row.position, key_groups), from_slice(row.key)?);
                print(Line::Keyed {
                    subtask,
                    group,
                    watermark,
                    key,
                    state,
                    last_written: value.times.written,
                })?;
            }
            Ok(())
        }
    }
}

fn write_line(out: &mut impl Write, line: &Line) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}
