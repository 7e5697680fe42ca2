//! The plan for people.

use std::fmt::{self, Display, Formatter};

use unicode_width::UnicodeWidthStr;

use super::{ExplainedEdge, ExplainedOperator, Explanation};
use crate::text::counted;
use crate::{Cause, Warning, printable};

/// Longer names push their own line out of the columns, not every line.
const WIDEST_COLUMN: usize = 40;

/// Writes a line. All text goes through here, so no name can move the cursor or forge a line.
macro_rules! put {
    ($f:expr, $($format:tt)*) => {
        writeln!($f, "{}", printable(&format!($($format)*)))
    };
}

/// An operator, with its name drawn into its task's tree.
type Row<'a> = (String, &'a ExplainedOperator);

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_summary(f)?;
        self.write_tasks(f)?;
        self.write_exchanges(f)?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\n{warning}"))
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        put!(f, "warning: {}", self.message)?;
        write_advice(f, "  ", &self.causes, Some(&self.fix))
    }
}

impl Explanation {
    fn write_summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut slots = counted(self.required_slots, "slot");
        if self.slot_groups.len() > 1 {
            let terms = self.slot_groups.iter().map(|g| format!("{} {}", g.slots, g.name));
            slots += &format!(" ({})", terms.collect::<Vec<_>>().join(" + "));
        }
        let operators = counted(self.operators.len(), "operator");
        put!(f, "{}: {operators} in {}, {slots}", self.job, counted(self.tasks.len(), "task"))
    }

    fn write_tasks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let trees = self.trees();
        let column = |cell: fn(&Row) -> usize| {
            trees.iter().flatten().map(cell).max().unwrap_or(0).min(WIDEST_COLUMN)
        };
        let (names, kinds) = (column(|row| row.0.width()), column(|row| row.1.kind.width()));
        for (index, (task, rows)) in self.tasks.iter().zip(&trees).enumerate() {
            writeln!(f)?;
            put!(f, "{}", self.task_heading(index, task))?;
            for (drawn, operator) in rows {
                let ExplainedOperator { kind, location, sql, keeps_state_for_ever, .. } = operator;
                let gap = names.saturating_sub(drawn.width());
                let growth = if *keeps_state_for_ever { " · keeps state for ever" } else { "" };
                let sql = sql.as_ref().map_or(String::new(), |sql| format!("  {sql}"));
                put!(f, "  {drawn}{:gap$}  {kind:kinds$}  {location}{sql}{growth}", "")?;
            }
        }
        Ok(())
    }

    /// Each task's operators from the head down. A plain chain is a column; only a fork indents.
    fn trees(&self) -> Vec<Vec<Row<'_>>> {
        let mut consumers = vec![Vec::new(); self.operators.len()];
        for (from, to, edge) in self.links().filter(|(.., edge)| edge.chained) {
            consumers[from].push((to, edge.side_output.as_deref()));
        }
        let tree = |members: Vec<usize>| {
            let mut rows = Vec::new();
            let head = members.first().map(|&head| (head, None, String::new(), ("", "")));
            let mut pending = Vec::from_iter(head);
            while let Some((place, tag, margin, (branch, below))) = pending.pop() {
                let operator = &self.operators[place];
                let drawn = format!("{margin}{branch}{}{}", operator.name, side(tag));
                rows.push((printable(&drawn).into_owned(), operator));
                let next = std::mem::take(&mut consumers[place]);
                for (from_last, &(consumer, tag)) in next.iter().rev().enumerate() {
                    let glyphs = match from_last {
                        0 if next.len() == 1 => ("", ""),
                        0 => ("└─ ", "   "),
                        _ => ("├─ ", "│  "),
                    };
                    pending.push((consumer, tag, format!("{margin}{below}"), glyphs));
                }
            }
            rows
        };
        self.members().into_iter().map(tree).collect()
    }

    /// Consecutive edges that are cut for the same reasons share one explanation.
    fn write_exchanges(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let exchanges: Vec<_> = self.edges.iter().filter(|edge| !edge.chained).collect();
        for alike in exchanges.chunk_by(|a, b| a.reasons == b.reasons) {
            let reasons = &alike[0].reasons;
            let fixable = reasons.iter().all(|reason| reason.fix.is_some());
            let verdict = if fixable { "not chained" } else { "cannot chain" };
            writeln!(f)?;
            for ExplainedEdge { from, side_output, to, ship_strategy, .. } in alike {
                let tag = side(side_output.as_deref());
                put!(f, "{verdict}: {from}{tag} → {to} · {ship_strategy}")?;
            }
            for reason in reasons {
                put!(f, "  {}", reason.message)?;
                write_advice(f, "    ", &reason.causes, reason.fix.as_deref())?;
            }
        }
        Ok(())
    }
}

fn write_advice(
    f: &mut Formatter<'_>,
    margin: &str,
    causes: &[Cause],
    fix: Option<&str>,
) -> fmt::Result {
    for cause in causes {
        put!(f, "{margin}from  {cause}")?;
    }
    fix.map_or(Ok(()), |fix| put!(f, "{margin}fix   {fix}"))
}

fn side(tag: Option<&str>) -> String {
    tag.map(|tag| format!(" [{tag}]")).unwrap_or_default()
}
