//! Operators that repeat rows: windows that are only assigned, and `UNNEST`.

use chainring_operators::keyed::Clock;

use super::graph::{Stateful, Stateless};
use super::stream::{Bound, ColumnInfo, Stream, digest};
use super::{Planner, position};
use crate::data::Type;
use crate::logical::Node;
use crate::operators::window::{Assign, Buffer, Sessions, Windows};
use crate::operators::{TimeColumn, Unnest};
use crate::{Error, Result};

impl Stream {
    /// The clock of a column that must be a time attribute.
    pub(super) fn clock_of(&self, column: usize, needed_by: &str) -> Result<Clock> {
        self.columns[column].clock.ok_or_else(|| {
            let error = Error::new(format_args!("{needed_by} needs a time attribute, and `{}` is none", self.columns[column].label));
            error.help("declare a WATERMARK for it; a regular join, a GROUP BY or any calculation on it makes it an ordinary column")
        })
    }
}

/// The time that an operator goes by, if its column is at this position.
pub(super) fn time_column(clock: Clock, column: usize) -> TimeColumn {
    if clock == Clock::Event { TimeColumn::Event(column) } else { TimeColumn::Processing }
}

/// `window_start`, `window_end` and `window_time`. Only those of event time can be joined or ranked by.
pub(super) fn window_columns(node: &Node, windows: &Windows, clock: Clock) -> Vec<ColumnInfo> {
    let mut columns = Vec::from_iter(node.added.iter().map(ColumnInfo::of));
    if clock == Clock::Event {
        for (column, bound) in columns.iter_mut().zip([Bound::Start, Bound::End, Bound::Time]) {
            column.window = Some((bound, windows.clone()));
        }
    }
    columns[2].clock = Some(clock);
    columns
}

impl Planner<'_> {
    pub(super) fn window(
        &mut self,
        node: &Node,
        windows: &Windows,
        time: &str,
        partition: &[String],
    ) -> Result<Stream> {
        let (input, time) = (self.plan(&node.inputs[0])?, position(&node.inputs[0], time));
        let (clock, all) =
            (input.clock_of(time, "a window")?, Vec::from_iter(0..input.columns.len()));
        if self.requests.unassigned.contains(&node.added[0].name) {
            return Ok(input.select(&[&all[..], &[time; 3]].concat()));
        }
        let (sql, added) = (
            format!("{windows} BY {}", input.labels(&[time])),
            window_columns(node, windows, clock),
        );
        if !windows.are_sessions() {
            let operator = Stateless {
                kind: "WindowTableFunction",
                place: node.place.clone(),
                sql,
                meaning: digest(windows.to_string()),
            };
            let assign = Assign { windows: windows.clone(), time: 0 };
            return self.correlate(
                operator,
                (input.select(&[&[time], &all[..]].concat()), 1),
                added,
                None,
                move |_| Ok(assign.clone()),
            );
        }
        let (keys, payload) = (
            input.canonical(partition.iter().map(|name| position(&node.inputs[0], name))),
            input.payload(),
        );
        let input = input.select(&[&keys[..], &[time], &payload].concat());
        let content = Buffer(keys.len() + 1..input.columns.len());
        let output =
            [input.columns[content.0.clone()].iter().map(ColumnInfo::untimed).collect(), added];
        let operator = Stateful {
            sql,
            parameters: windows.to_string(),
            clock: Some(clock),
            is_windowed: true,
            ..Stateful::new("WindowTableFunction", &node.place, vec![input], keys.len(), output)
        };
        let logic =
            Sessions { content, windows: windows.clone(), time: time_column(clock, keys.len()) };
        Ok(self.add_stateful(operator, logic)?.restore_order(&payload))
    }

    pub(super) fn unnest(
        &mut self,
        node: &Node,
        collection: &str,
        [is_outer, spreads_fields, has_position]: [bool; 3],
    ) -> Result<Stream> {
        let (input, column) = (self.plan(&node.inputs[0])?, position(&node.inputs[0], collection));
        let is_multiset = matches!(self.origins.type_of(collection), Some(Type::Multiset(_)));
        let unnest = Unnest {
            column: 0,
            is_multiset,
            is_outer,
            spreads_fields,
            has_position,
            width: node.added.len(),
        };
        let operator = Stateless {
            kind: "Correlate",
            place: node.place.clone(),
            sql: format!("UNNEST({})", input.labels(&[column])),
            meaning: digest(format!("UNNEST {is_outer} {has_position}")),
        };
        let columns = Vec::from_iter([column].into_iter().chain(0..input.columns.len()));
        self.correlate(
            operator,
            (input.select(&columns), 1),
            node.added.iter().map(ColumnInfo::of).collect(),
            None,
            move |_| Ok(unnest.clone()),
        )
    }
}
