//! Reads what a run has written, and compares it with another's and with the input.

use std::cmp::Ordering;
use std::fmt::Debug;

use chainring::io::Parquet;
use chainring::prelude::*;

use crate::input::Totals;
use crate::job::{OVERLAP, Settlement, Spending};
use crate::servers;
use crate::verdict::Verdict;

/// The rows of both sinks, sorted.
pub struct Output {
    lake: Vec<Settlement>,
    table: Vec<Spending>,
}

impl Output {
    pub fn read(run: &str) -> Fallible<Self> {
        let env = Env::new();
        let lake =
            env.source(Parquet::new(format!("{}/*/*.parquet", servers::lake(run)))).collect();
        env.execute("read")?;
        let rows = servers::sql(&format!("SELECT to_json(row) FROM {run} row"))?;
        let table = rows.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let mut output = Self { lake: lake.into_vec(), table };
        output.lake.sort_unstable();
        output.table.sort_unstable();
        Ok(output)
    }

    pub fn check_equals(&self, undisturbed: &Self, verdict: &mut Verdict) {
        compare("Parquet", &self.lake, &undisturbed.lake, verdict);
        compare("PostgreSQL", &self.table, &undisturbed.table, verdict);
    }

    /// Catches what both runs get wrong.
    pub fn check_totals(&self, due: Totals, verdict: &mut Verdict) {
        let mut check = |what: &str, found: Totals, times: u64| {
            let due = Totals { rows: due.rows * times, cents: due.cents * times };
            let finding = format!(
                "{what}: {} settlements of {} cents; the input has {} of {}",
                found.rows, found.cents, due.rows, due.cents
            );
            verdict.check(found == due && found.rows > 0, finding);
        };
        let cents = self.lake.iter().filter_map(|row| row.cents).sum();
        check("Parquet", Totals { rows: self.lake.len() as u64, cents }, 1);
        check("sessions", self.totals_of("session"), 1);
        check("sliding windows", self.totals_of("sliding"), OVERLAP);
    }

    fn totals_of(&self, kind: &str) -> Totals {
        let windows = || self.table.iter().filter(|row| row.kind == kind);
        Totals {
            rows: windows().map(|row| row.settlements).sum(),
            cents: windows().map(|row| row.cents).sum(),
        }
    }
}

/// Both lists are sorted. A row that is there twice in place of once is one too many.
fn compare<T: Ord + Debug>(sink: &str, found: &[T], due: &[T], verdict: &mut Verdict) {
    let (mut missing, mut extra) = (Vec::new(), Vec::new());
    let (mut found_rows, mut due_rows) = (found.iter().peekable(), due.iter().peekable());
    while let (Some(found), Some(due)) = (found_rows.peek(), due_rows.peek()) {
        match found.cmp(due) {
            Ordering::Less => extra.extend(found_rows.next()),
            Ordering::Greater => missing.extend(due_rows.next()),
            Ordering::Equal => _ = (found_rows.next(), due_rows.next()),
        }
    }
    extra.extend(found_rows);
    missing.extend(due_rows);
    let finding = format!(
        "{sink}: {} rows; against the undisturbed run, {} missing and {} too many",
        found.len(),
        missing.len(),
        extra.len()
    );
    verdict.check(missing.is_empty() && extra.is_empty(), finding);
    missing.iter().take(5).for_each(|row| println!("{:10}missing: {row:?}", ""));
    extra.iter().take(5).for_each(|row| println!("{:10}too many: {row:?}", ""));
}
