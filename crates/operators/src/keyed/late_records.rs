//! Counts the records that come too late for a window or join, and reports those that are dropped.

use std::rc::Rc;
use std::sync::Arc;

use chainring_chain::meter::{LateDrop, OperatorMeter};
use chainring_chain::notice::{self, Repeats, Span, Time, printable};
use chainring_chain::state::Snapshot;
use chainring_chain::time::Lineage;
use chainring_chain::{Fallible, Host, Origin, Setup, Tick};
use serde::{Deserialize, Serialize};

use super::Fate;

/// The counts are state, so that a record which a restart reads again counts once.
#[derive(Clone, Serialize, Deserialize)]
struct Counts {
    late: u64,
    dropped: u64,
}

/// A record that was dropped, and the watermark that it came behind.
#[derive(Clone, Copy)]
struct Dropped {
    behind: u64,
    watermark: i64,
    origin: Origin,
}

/// The late records of one subtask.
pub(super) struct LateRecords {
    /// The maker of the watermark in force.
    pub origin: Origin,
    /// The latest of the records that were dropped since the last report.
    worst: Option<Dropped>,
    reports: Repeats,
    /// How many had been dropped at the last report.
    reported: u64,
    name: String,
    lineage: Lineage,
    meter: Arc<OperatorMeter>,
    host: Rc<dyn Host>,
}

impl LateRecords {
    fn new(setup: &Setup) -> Self {
        let subtask = &setup.subtask;
        Self {
            origin: Origin::UNKNOWN,
            worst: None,
            reports: Repeats::default(),
            reported: 0,
            name: format!("`{}` (subtask {})", printable(&subtask.operator), subtask.index),
            lineage: setup.lineage.clone(),
            meter: setup.subtask.meter.clone(),
            host: setup.host.clone(),
        }
    }

    /// Goes on from the counts in a keyed operator's state.
    pub fn restore(setup: &Setup) -> Fallible<Self> {
        let meter = &setup.subtask.meter;
        for Counts { late, dropped } in setup.restored.items()? {
            meter.late_records.add(late);
            meter.dropped_records.add(dropped);
        }
        Ok(Self { reported: meter.dropped_records.get(), ..Self::new(setup) })
    }

    /// Adds the counts to a keyed operator's state.
    pub fn store(&self, snapshot: Snapshot) -> Snapshot {
        let (late, dropped) = (self.meter.late_records.get(), self.meter.dropped_records.get());
        snapshot.with_items((late > 0).then_some(Counts { late, dropped }))
    }

    /// Counts late input of this time.
    pub fn count(&mut self, fate: Fate, time: i64, watermark: i64) {
        let Fate::Dropped(records) = fate else { return self.meter.late_records.add(1) };
        self.meter.late_records.add(records);
        self.meter.dropped_records.add(records);
        let behind = watermark.abs_diff(time);
        if self.worst.is_none_or(|worst| behind > worst.behind) {
            self.worst = Some(Dropped { behind, watermark, origin: self.origin });
        }
        self.reports.note();
    }

    /// Logs what was dropped, unless that was done a moment ago. Says when to call again.
    pub fn report(&mut self) -> Tick {
        if self.worst.is_none() {
            return Tick::OnWake;
        }
        let now = self.host.uptime();
        if self.reports.take_due(now) {
            self.report_now();
        }
        self.reports.next_due(now).map_or(Tick::OnWake, Tick::After)
    }

    /// Logs what was dropped since the last report, if anything.
    pub fn report_now(&mut self) {
        let Some(Dropped { behind, watermark, origin }) = self.worst.take() else { return };
        let total = self.meter.dropped_records.get();
        let new = total - std::mem::replace(&mut self.reported, total);
        let watermark_from = self.lineage.describe(origin);
        let cause = match &watermark_from {
            Some(maker) => format!("{} had moved it", printable(maker)),
            None => "a restore or the end of the input had left it".to_owned(),
        };
        let time = self.host.wall_millis();
        *self.meter.last_drop.lock() = Some(LateDrop { time, behind, watermark_from });
        notice::warn(format_args!(
            "{} dropped {new} late record{} ({total} in all), up to {} behind the watermark. That \
             was at {}, where {cause}. To keep such records, allow for more disorder in \
             `Watermarks` or SQL's `WATERMARK`, or use `allowed_lateness` or `late_records`.",
            self.name,
            if new == 1 { "" } else { "s" },
            Span(behind),
            Time(watermark),
        ));
    }
}
