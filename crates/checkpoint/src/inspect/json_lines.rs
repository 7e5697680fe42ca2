use std::io::{self, BufWriter, Write};

use chainring_codec::{Json, KeyedBlock, decode, from_slice};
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

impl Snapshot {
    /// Streams one operator's state as JSON Lines: a line for each key and each other value.
    ///
    /// `operator` is an id, or else a name that only one operator has.
    pub fn write_json_lines(&self, operator: &str, out: impl Write) -> Result<(), Error> {
        let wanted = self.find_operator(operator)?;
        let mut out = BufWriter::new(out);
        self.scan(|place, subtask, part| {
            if place != wanted {
                return Ok(());
            }
            let lines = lines(subtask, part)
                .map_err(|cause| Error::Undecodable { id: operator.to_owned(), cause })?;
            lines.iter().try_for_each(|line| write_line(&mut out, line)).map_err(Error::Output)
        })?;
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

fn lines(subtask: u32, part: Part) -> Result<Vec<Line>, chainring_codec::Error> {
    Ok(match part {
        Part::Item(bytes) => vec![Line::Item { subtask, item: from_slice(&bytes)? }],
        Part::Broadcast(bytes) => vec![Line::Broadcast { subtask, broadcast: from_slice(&bytes)? }],
        Part::Enumerator(bytes) => vec![Line::Enumerator { enumerator: from_slice(&bytes)? }],
        Part::InFlight(bytes) => {
            let (mut rest, mut records) = (&bytes[..], Vec::new());
            let in_flight = decode(&mut rest)?;
            while !rest.is_empty() {
                records.push(decode(&mut rest)?);
            }
            vec![Line::InFlight { subtask, in_flight, records }]
        }
        Part::Block(KeyedBlock { group, watermark, bytes, .. }) => {
            let (mut rest, mut lines) = (&bytes[..], Vec::new());
            while !rest.is_empty() {
                let (key, state, last_written) = decode(&mut rest)?;
                lines.push(Line::Keyed { subtask, group, watermark, key, state, last_written });
            }
            lines
        }
    })
}

fn write_line(out: &mut impl Write, line: &Line) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}
