//! Whole lines to standard output.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chainring_chain::Fallible;
use chainring_operators::sink::OutputClosed;

use super::Encoder;

const BUFFER: usize = 32 << 10;

/// Whether some subtask of the sink has printed the header.
pub(super) type HeaderFlag = Arc<AtomicBool>;

pub struct StdoutWriter {
    lines: Vec<u8>,
    /// Known from the first record on.
    header: Option<Vec<u8>>,
    header_printed: HeaderFlag,
}

impl StdoutWriter {
    pub fn new(header_printed: HeaderFlag) -> Self {
        Self { lines: Vec::new(), header: None, header_printed }
    }

    pub fn write<T>(&mut self, encoder: &mut impl Encoder<T>, record: &T) -> Fallible {
        if self.header.is_none() {
            encoder.header(record, self.header.insert(Vec::new()))?;
        }
        let whole = self.lines.len();
        encoder.encode(record, &mut self.lines).inspect_err(|_| self.lines.truncate(whole))?;
        if self.lines.len() >= BUFFER { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Fallible {
        if self.lines.is_empty() {
            return Ok(());
        }
        let printed = chainring_chain::pulse::under_backpressure(|| self.print());
        self.lines.clear();
        printed.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => OutputClosed.into(),
            _ => format!("cannot write to standard output: {error}").into(),
        })
    }

    fn print(&self) -> io::Result<()> {
        // The lock keeps other subtasks out of these lines, and behind the header.
        let mut stdout = io::stdout().lock();
        if let Some(header) = &self.header
            && !self.header_printed.swap(true, Ordering::Relaxed)
        {
            stdout.write_all(header)?;
        }
        stdout.write_all(&self.lines)?;
        stdout.flush()
    }
}
