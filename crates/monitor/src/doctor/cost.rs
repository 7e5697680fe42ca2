//! Where the time of a busy subtask goes. Only a chainring job measures this.

use super::pressure::LimitingTask;
use super::spilling::DiskReads;
use super::wording::list;
use crate::Picture;
use crate::figures::{nanos, percent};
use crate::picture::{Machine, Operator, OperatorFigures, OwnTime};

/// Computing this long over one record is heavy. Parsing or aggregating one takes a small part of it.
pub(super) const HEAVY_NANOS: f64 = 20_000.0;
/// An operator with a smaller share of its task's time is not worth naming.
const NOTABLE_SHARE: f64 = 0.1;
/// From this part of its busy time in the run queue, a subtask lacks a core.
const STARVED: f64 = 0.25;
/// Loading a key from disk computes for less than this, and takes less than that in all. An
/// operator that needs more for each load is slow for a reason of its own.
const LOAD_COMPUTING_NANOS: f64 = 100_000.0;
const LOAD_NANOS: f64 = 2_000_000.0;

/// The operator that takes the most time in a subtask.
pub(super) struct SlowestOperator<'a> {
    pub operator: &'a Operator,
    pub time: OwnTime,
    pub cause: Cause,
    /// Present if it reads much of its state from disk, whether or not that is the cause.
    pub disk_reads: Option<DiskReads>,
    figures: &'a OperatorFigures,
    /// The next most costly, with their shares.
    others: Vec<(&'a Operator, f64)>,
}

/// Why an operator takes long.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// It loads state from disk. That shows as computing or as waiting, by what the system caches.
    Disk,
    /// It is blocked in a call.
    Blocking,
    /// It computes, and the machine could do more.
    Computing,
    /// It computes, and there is no core to spare.
    Cores(Machine),
}

impl<'a> SlowestOperator<'a> {
    /// Absent where operators are not timed, or where none has come back from a call.
    pub fn find(picture: &'a Picture, limit: &LimitingTask<'a>) -> Option<Self> {
        let mut timed: Vec<_> = picture
            .operators_of(limit.task)
            .filter_map(|operator| {
                let figures = operator.subtasks.get(limit.subtask)?;
                Some((operator, figures, figures.time?))
            })
            .collect();
        timed.sort_by(|a, b| b.2.busy.total_cmp(&a.2.busy));
        let (&(operator, figures, time), rest) = timed.split_first()?;
        let others = rest.iter().map(|&(operator, _, time)| (operator, time.share));
        let disk_reads = DiskReads::find(picture, figures);
        let is_loading = disk_reads.is_some_and(|reads| {
            let loads = reads.share * figures.records_in_per_s.max(figures.records_out_per_s);
            time.computing * 1e9 < LOAD_COMPUTING_NANOS * loads
                && time.busy * 1e9 < LOAD_NANOS * loads
        });
        (time.busy > 0.0).then(|| Self {
            operator,
            time,
            cause: if is_loading { Cause::Disk } else { cause(time, picture.machine) },
            disk_reads,
            figures,
            others: others.filter(|&(_, share)| share >= NOTABLE_SHARE).collect(),
        })
    }

    /// Whether it would be at fault even in a job that is meant to run at full speed. A source
    /// never is: it waits when it is paced, and is the busiest when the rest of the job is cheap.
    pub fn stands_out(&self) -> bool {
        let records = self.figures.records_in_per_s.max(self.figures.records_out_per_s);
        let heavy = self.time.computing * 1e9 >= HEAVY_NANOS * records;
        !self.operator.traits.source
            && (heavy || matches!(self.cause, Cause::Blocking | Cause::Disk))
    }

    /// The sentence on how much time it takes.
    pub fn amount(&self) -> String {
        let Self { operator, time, .. } = self;
        let mut taken = format!("`{}` takes {} of that time", operator.name, percent(time.share));
        if let Some(each) = time.nanos_per_record {
            taken += &format!(", {} a record", nanos(each));
        }
        if !self.others.is_empty() {
            let others =
                self.others.iter().map(|(it, share)| format!("`{}` {}", it.name, percent(*share)));
            taken += &format!(" ({})", list(others));
        }
        taken + "."
    }

    /// The sentences on how much time it takes, and for what.
    pub fn evidence(&self) -> impl Iterator<Item = String> {
        let Self { operator, time, .. } = self;
        let [computing, waiting, queued] =
            [time.computing, time.waiting, time.run_queue].map(|part| percent(part / time.busy));
        let cause = match self.cause {
            Cause::Disk => format!("It computes for {computing} of it, and waits for {waiting}."),
            Cause::Blocking if operator.traits.asynchronous => {
                format!("It waits for replies for {waiting} of it.")
            }
            Cause::Blocking => {
                format!(
                    "It waits in a blocking call for {waiting} of it, and computes for {computing}."
                )
            }
            Cause::Computing => format!("It computes for {computing} of it."),
            Cause::Cores(machine @ Machine { cores, used_cores, .. }) => format!(
                "It computes for {computing} of it and queues for a core for {queued}: the machine is \
                 short of cores, with the job using {used_cores:.1} of {cores}{}.",
                if is_shared(machine) { " and other processes the rest" } else { "" }
            ),
        };
        [self.amount(), cause].into_iter().chain(self.disk_reads.map(|it| it.evidence()))
    }
}

/// Whether a machine that is short of cores is so because of other processes.
pub(super) fn is_shared(machine: Machine) -> bool {
    machine.used_cores < 0.75 * machine.cores as f64
}

fn cause(time: OwnTime, machine: Option<Machine>) -> Cause {
    let is_short = |machine: &Machine| {
        time.run_queue >= STARVED * time.busy || machine.used_cores >= 0.9 * machine.cores as f64
    };
    // A thread that wakes from a call queues for a core too, and some systems count queuing as waiting.
    // So on a full machine only a clear excess of waiting shows a blocking call.
    match machine.filter(is_short) {
        Some(machine) if time.waiting <= (2.0 * time.computing).max(STARVED * time.busy) => {
            Cause::Cores(machine)
        }
        _ if time.waiting > time.computing => Cause::Blocking,
        _ => Cause::Computing,
    }
}
