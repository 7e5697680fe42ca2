//! A merge of neighbouring runs, which is done a little at a time.
//!
//! It goes through the positions in order. Each segment that it finishes replaces its inputs up to that
//! position at once. So their files go as it proceeds, and no checkpoint meets all of its output at once.

use std::ops::Range;
use std::sync::Arc;

use crate::open_run::OpenRun;
use crate::{PageFiles, PageWriter, Result, Row, RunWriter, Scan, Value, page};

/// About what a row takes beside its key and its body.
const ROW_OVERHEAD_BYTES: u64 = 14;

pub(crate) struct Merge {
    /// Its places in the store: that of its output so far, and then those of what is left of its inputs.
    pub places: Range<usize>,
    /// The bytes that it may still write.
    pub credit: u64,
    /// Whether it goes on without credit.
    pub is_urgent: bool,
    /// Whether no older run is left for a tombstone to hide anything in.
    pub is_oldest: bool,
    scan: Scan,
    writer: RunWriter,
    pages: Arc<PageWriter>,
    /// What its inputs add to the weight of the live state. Merging them does not change that.
    net_weight: i64,
}

fn net_weight(runs: &[OpenRun]) -> i64 {
    runs.iter().map(|open| open.run.weight() as i64 - open.run.obsoletes as i64).sum()
}

/// What `output` must count as obsolete, so that it and the `inputs` that are left have this `net` weight.
fn obsoletes_of(output: &OpenRun, inputs: &[OpenRun], net: i64) -> u64 {
    (output.run.weight() as i64 + net_weight(inputs) - net).max(0) as u64
}

impl Merge {
    /// Of the runs from `first` to the newest. It puts its output before them, in segments of
    /// `installment` bytes, and has credit for the first.
    pub fn begin(
        runs: &mut Vec<OpenRun>,
        first: usize,
        pages: &Arc<PageWriter>,
        installment: u64,
    ) -> Result<Self> {
        let inputs = runs[first..].iter().map(|open| &open.run);
        let (scan, net_weight) = (Scan::new(inputs)?, net_weight(&runs[first..]));
        runs.insert(first, OpenRun::default());
        Ok(Self {
            places: first..runs.len(),
            credit: installment,
            is_urgent: false,
            is_oldest: first == 0,
            scan,
            writer: RunWriter::new(pages.spill().clone()).with_segment_bytes(installment),
            pages: pages.clone(),
            net_weight,
        })
    }

    pub fn can_step(&self) -> bool {
        self.credit > 0 || self.is_urgent
    }

    /// Works through rows until `bytes` or its credit are used up. Says whether it has come to their end.
    pub fn step(&mut self, bytes: &mut u64) -> Result<bool> {
        while *bytes > 0 && self.can_step() {
            let hidden = self.scan.hidden();
            let Some((row, segment)) = self.scan.next_row()? else { return Ok(true) };
            let (files, read) = (segment.files_of_pages(), (row.key.len() + row.body.len()) as u64);
            let (value, read) = (row.value(), read + ROW_OVERHEAD_BYTES);
            let references = page::references(value.map_or(&[], |value| value.references));
            let retired = references.filter(|it| files[&it.file].is_retired());
            let moved = retired.map(|it| u64::from(it.len)).reduce(|all, one| all + one);
            let written = match (value, moved) {
                (None, _) if self.is_oldest => 0,
                (Some(value), Some(moved)) => {
                    let (mut files, mut body) = (PageFiles::new(), Vec::new());
                    let parts = (value.times, &segment.pages(&value)?[..], value.state);
                    Value::encode(parts, &self.pages, &mut files, &mut body)?;
                    self.writer.add(Row { body: &body, ..row }, &files)?;
                    read + moved
                }
                _ => self.writer.add(row, files).map(|()| read)?,
            };
            self.credit = self.credit.saturating_sub(written);
            *bytes = bytes.saturating_sub(written.max(read) + self.scan.hidden() - hidden);
        }
        Ok(false)
    }

    /// Has the segments that are finished replace its inputs in `runs`. Says whether there were any.
    pub fn install(&mut self, runs: &mut [OpenRun]) -> bool {
        let finished = self.writer.take_finished();
        // A segment is finished by a row at a later position, so there is one.
        let Some(next) = finished.last().map(|last| last.positions.end() + 1) else { return false };
        let (output, inputs) =
            runs[self.places.clone()].split_first_mut().expect("it has an output");
        output.extend(finished);
        inputs.iter_mut().for_each(|input| input.keep_from(next));
        output.run.obsoletes = obsoletes_of(output, inputs, self.net_weight);
        true
    }

    /// The run that takes all its places, after its last step.
    pub fn finish(self, runs: &mut [OpenRun]) -> Result<OpenRun> {
        let rest = self.writer.finish(0)?;
        let mut output = std::mem::take(&mut runs[self.places.start]);
        output.extend(rest.slices);
        output.run.obsoletes =
            if self.is_oldest { 0 } else { obsoletes_of(&output, &[], self.net_weight) };
        Ok(output)
    }
}
