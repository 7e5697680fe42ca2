//! A report as the table that ends a run.

use std::fmt;
use std::time::Duration;

use chainring_plan::{counted, printable};
use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, Table};
use indicatif::HumanCount;

use super::{OperatorReport, Report};
use crate::Outcome;

type Column = (&'static str, fn(&OperatorReport) -> u64);

const COUNTS: [Column; 2] = [("in", |it| it.records_in), ("out", |it| it.records_out)];
/// Columns that are shown only if some operator has a count in them.
const OPTIONAL_COLUMNS: [Column; 3] = [
    ("late", |it| it.late_records),
    ("future", |it| it.future_records),
    ("bad", |it| it.bad_records),
];

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.headline(f)?;
        if self.outcome == Some(Outcome::AlreadyFinished) {
            return Ok(());
        }
        let occurred = |(_, count): &Column| self.operators.iter().any(|it| count(it) > 0);
        let counts: Vec<Column> =
            COUNTS.into_iter().chain(OPTIONAL_COLUMNS.into_iter().filter(occurred)).collect();
        let sending: Duration = self.edges.iter().map(|edge| edge.time).sum();
        let total = sending + self.operators.iter().map(|operator| operator.time).sum();
        let share = |time: Duration| {
            format!("{:.1}%", 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1))))
        };

        let mut table = Table::new();
        let names = counts.iter().map(|(name, _)| *name);
        table.load_style(NOTHING).set_header(
            ["task", "operator", "subtasks"].into_iter().chain(names).chain(["ns/record", "time"]),
        );
        let mut operators: Vec<_> = self.operators.iter().collect();
        operators.sort_by_key(|operator| operator.task);
        for it in operators {
            let names =
                [(it.task + 1).to_string(), printable(&it.name).into(), it.parallelism.to_string()];
            let counts = counts.iter().map(|(_, count)| HumanCount(count(it)).to_string());
            let each = (it.time.as_nanos() as u64).checked_div(it.records_in);
            let each = each.map_or(String::new(), |nanos| HumanCount(nanos).to_string());
            table.add_row(names.into_iter().chain(counts).chain([each, share(it.time)]));
        }
        if !sending.is_zero() {
            let blanks = std::iter::repeat_n("", counts.len() + 2);
            table.add_row(["", "(exchanges)"].into_iter().chain(blanks).chain([&*share(sending)]));
        }
        for column in table.column_iter_mut().filter(|column| column.index != 1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        writeln!(f, "{}", table.trim_fmt())
    }
}

impl Report {
    fn headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = printable(&self.name);
        let state = match self.outcome {
            Some(Outcome::AlreadyFinished) => return writeln!(f, "{name} had nothing left to do"),
            Some(Outcome::Stopped) => "was stopped after",
            Some(Outcome::Drained) => "was drained after",
            Some(Outcome::Cancelled | Outcome::OutputClosed) => "was cancelled after",
            Some(_) => "finished in",
            None => "has run for",
        };
        let (read, seconds) = (self.records_read(), self.elapsed.as_secs_f64());
        write!(f, "{name} {state} {seconds:.2} s: {} records read", HumanCount(read))?;
        if seconds > 0.0 {
            write!(f, ", {} a second", HumanCount((read as f64 / seconds) as u64))?;
        }
        for (count, noun) in [(self.checkpoints, "checkpoint"), (self.restarts, "restart")] {
            if count > 0 {
                write!(f, ", {}", counted(count as usize, noun))?;
            }
        }
        writeln!(f)
    }
}
