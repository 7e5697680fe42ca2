//! `top`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use chainring_monitor::Picture;
use chainring_monitor::figures::{bytes, count, millis, nanos, percent};
use chainring_monitor::picture::{Operator, Task};
use chainring_plan::printable;
use console::{Term, truncate_str};

use crate::client::Target;
use crate::jobs::{self, NO_HISTORY};
use crate::text;

/// Show each operator's rates and time, live, inside its chain
#[derive(clap::Args)]
pub struct Top {
    #[command(flatten)]
    target: Target,
    /// Print the table once, as is done anyway when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// Print the whole picture once, as JSON
    #[arg(long)]
    json: bool,
}

const HEADER: [&str; 16] = [
    "TASK / OPERATOR",
    "PAR",
    "IN/S",
    "OUT/S",
    "BUSY",
    "WAIT",
    "BACKPR",
    "SHARE",
    "PER REC",
    "WM LAG",
    "KEYS",
    "MEMORY",
    "DISK",
    "HITS",
    "LATE",
    "BAD",
];

impl Top {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let (client, terminal) = (self.target.client()?, Term::stdout());
        if self.json {
            return jobs::at(&client, 0)?.iter().try_for_each(|it| text::write_json(it, out));
        }
        let reports = |jobs: &[Picture]| jobs.iter().map(report).collect::<Vec<_>>().join("\n\n");
        if self.once || !terminal.is_term() {
            return Ok(writeln!(out, "{}", reports(&jobs::at(&client, NO_HISTORY)?))?);
        }
        let mut drawn = 0;
        loop {
            let jobs = jobs::at(&client, NO_HISTORY)?;
            let lines = fit(&reports(&jobs), terminal.size());
            terminal.clear_last_lines(drawn)?;
            writeln!(out, "{}", lines.join("\n"))?;
            drawn = lines.len();
            if jobs.iter().all(|it| it.job.state.has_ended()) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

/// Cuts a report to the screen, since what wraps or scrolls cannot be drawn over.
fn fit(report: &str, (height, width): (u16, u16)) -> Vec<String> {
    let mut lines: Vec<_> = report.lines().collect();
    let room = usize::from(height).saturating_sub(1).max(1);
    if lines.len() > room {
        lines.truncate(room - 1);
        lines.push("… --once prints the rest");
    }
    lines.iter().map(|line| truncate_str(line, width.into(), "…").into_owned()).collect()
}

fn report(picture: &Picture) -> String {
    let mut rows = Vec::new();
    for (index, task) in picture.tasks.iter().enumerate() {
        rows.push(task_row(picture, index, task));
        rows.extend(picture.operators_of(task).map(operator_row));
    }
    let mut report =
        format!("{}\n\n{}", printable(&heading(picture)), text::table(HEADER, 1, &rows));
    if !picture.findings.is_empty() {
        report += "\n";
    }
    for finding in &picture.findings {
        let culprit = finding.operator.as_ref().unwrap_or(&finding.task);
        report += &format!("\n! {}: {}", printable(culprit), printable(&finding.evidence));
    }
    report
}

fn heading(picture: &Picture) -> String {
    let job = &picture.job;
    let mut parts = vec![
        job.name.clone(),
        format!("{} for {}", job.state.as_str(), millis(picture.uptime_ms as f64)),
    ];
    parts.extend(picture.machine.map(|it| format!("{:.1} of {} cores", it.used_cores, it.cores)));
    parts.extend((job.restarts > 0).then(|| format!("restarts: {}", job.restarts)));
    parts.extend(picture.checkpoints.last_completed().map(|last| {
        let (written, size) = (bytes(last.written_bytes), bytes(last.bytes));
        let size = if written == size { size } else { format!("{written} of {size}") };
        format!("checkpoint {}: {size} in {}", last.id, millis(last.duration_ms as f64))
    }));
    parts.join(" · ")
}

fn task_row(picture: &Picture, index: usize, task: &Task) -> [String; 16] {
    let mut inputs: Vec<_> =
        picture.inputs_of(index).map(|edge| edge.partitioning.as_str()).collect();
    inputs.dedup();
    let mut row = <[String; 16]>::default();
    row[0] = format!("task {}", index + 1);
    if task.total.finished {
        row[0] += " (finished)";
    } else if !inputs.is_empty() {
        row[0] += &format!(" ({})", inputs.join(", "));
    }
    row[1] = task.parallelism.to_string();
    row[4] = task.total.busy.map(percent).unwrap_or_default();
    row[6] = percent(task.total.backpressured);
    row
}

fn operator_row(operator: &Operator) -> [String; 16] {
    let (figures, time) = (&operator.total, operator.total.time);
    let spilled = figures.state.filter(|state| state.disk_bytes > 0);
    let unless_zero = |number: u64| (number > 0).then(|| count(number as f64));
    [
        Some(format!("  {}", truncate_str(&printable(&operator.name), 32, "…"))),
        None,
        Some(count(figures.records_in_per_s)),
        Some(count(figures.records_out_per_s)),
        time.map(|time| percent(time.busy)),
        time.filter(|time| time.computing + time.waiting > 0.0).map(|time| percent(time.waiting)),
        None,
        time.map(|time| percent(time.share)),
        time.and_then(|time| time.nanos_per_record).map(nanos),
        figures
            .watermark_lag_ms
            .filter(|_| operator.traits.event_time)
            .map(|lag| millis(lag as f64)),
        figures.keys.map(|keys| count(keys as f64)),
        figures.state.map(|state| bytes(state.memory_bytes)),
        spilled.map(|state| bytes(state.disk_bytes)),
        spilled.and_then(|state| state.hit_rate).map(percent),
        unless_zero(figures.late_records),
        unless_zero(figures.bad_records),
    ]
    .map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use super::fit;

    #[test]
    fn a_report_is_cut_to_the_screen() {
        assert_eq!(fit("a\nb", (3, 30)), ["a", "b"]);
        assert_eq!(fit("a long line\nb\nc", (3, 7)), ["a long…", "… --on…"]);
    }
}
