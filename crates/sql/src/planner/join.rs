//! Joins of two streams: by window or by interval where the condition allows, and else regular.

use std::ops::RangeInclusive;

use chainring_operators::keyed::Clock;
use datafusion_common::{JoinType, NullEquality};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, Operator, ScalarUDFImpl};

use super::Planner;
use super::calc::conjunction;
use super::graph::Stateful;
use super::stream::{
    Bound, ColumnInfo, Stream, UpsertKey, as_index, at, index_of, meaning_of, schema_of, show,
    substitute,
};
use super::window::time_column;
use crate::Result;
use crate::data::Type;
use crate::error::Place;
use crate::functions::{Kernel, Program, constant};
use crate::operators::join::{IntervalJoin, Join, JoinKind, PairCondition, RegularJoin};
use crate::operators::window::{Slices, Slicing};
use chainring_operators::join::Interval;

/// A join while it is being planned.
pub(super) struct Sides {
    pub kind: JoinKind,
    pub streams: [Stream; 2],
    /// An expression on each side, and whether `NULL` equals nothing.
    pub keys: Vec<([Expr; 2], bool)>,
    /// Each side's time attribute, if the operator goes by one.
    pub times: Option<[usize; 2]>,
    /// The rest of the condition, on the columns of both.
    pub conditions: Vec<Expr>,
}

/// What is left to do once the operator is there.
pub(super) struct Finish {
    /// The columns of both sides, in the order in which the operator emits them.
    order: Vec<usize>,
    /// An inner join leaves its conditions to a filter, which works on whole batches.
    filters: Vec<Expr>,
}

impl Finish {
    pub fn apply(self, stream: Stream) -> Stream {
        self.filters.into_iter().fold(stream.restore_order(&self.order), Stream::filter)
    }
}

impl Sides {
    fn columns(&self) -> Vec<ColumnInfo> {
        [&self.streams[0].columns[..], &self.streams[1].columns].concat()
    }

    /// The columns of a side that are keys as they are.
    fn key_columns(&self, side: usize) -> Vec<usize> {
        self.keys.iter().filter_map(|(pair, _)| as_index(&pair[side])).collect()
    }

    /// `kept` says what becomes of a column that cannot be padded.
    pub fn arrange(
        mut self,
        name: &'static str,
        place: &Place,
        kept: impl Fn(usize, &ColumnInfo) -> ColumnInfo,
    ) -> Result<(Stateful, Join, Finish)> {
        let (columns, kind, [left, right]) = (self.columns(), self.kind, &self.streams);
        self.keys.sort_by_cached_key(|([a, b], _)| {
            (meaning_of(a, &left.columns), meaning_of(b, &right.columns))
        });
        let equal = self
            .keys
            .iter()
            .map(|([a, b], _)| format!("{} = {}", show(a, &left.columns), show(b, &right.columns)));
        let filters =
            if kind == JoinKind::Inner { std::mem::take(&mut self.conditions) } else { Vec::new() };
        let on = Vec::from_iter(equal.chain(self.conditions.iter().map(|it| show(it, &columns))));
        let word = match kind {
            JoinKind::Inner => "JOIN",
            JoinKind::Left => "LEFT JOIN",
            JoinKind::Right => "RIGHT JOIN",
            JoinKind::Full => "FULL JOIN",
            JoinKind::Semi => "SEMI JOIN",
            JoinKind::Anti => "ANTI JOIN",
            JoinKind::Mark => "MARK JOIN",
        };
        let sql = format!(
            "{word} ON {}",
            if on.is_empty() { "TRUE".to_owned() } else { on.join(" AND ") }
        );
        let strict_keys = Vec::from_iter((0..self.keys.len()).filter(|key| self.keys[*key].1));
        let sided =
            [left.columns.clone(), right.columns.iter().map(ColumnInfo::on_the_right).collect()]
                .concat();
        let tested =
            self.conditions.iter().map(|it| meaning_of(it, &sided)).fold(0, u64::wrapping_add);

        let is_tested = |index: usize| {
            self.conditions
                .iter()
                .flat_map(Expr::column_refs)
                .any(|it| index_of(it) == left.columns.len() + index)
        };
        let payloads = [
            left.payload(),
            right.payload().into_iter().filter(|it| kind.has_pairs() || is_tested(*it)).collect(),
        ];
        let mut order = Vec::from_iter(
            payloads[0].iter().copied().chain(payloads[1].iter().map(|it| it + left.columns.len())),
        );
        let types = [0, 1].map(|side| {
            Vec::from_iter(
                payloads[side].iter().map(|it| self.streams[side].columns[*it].ty.clone()),
            )
        });
        let condition = conjunction(&self.conditions).map(|it| {
            substitute(&it, |index| at(order.iter().position(|it| *it == index).unwrap_or(0)))
        });
        let program =
            condition.map(|it| Program::compile([&it], &schema_of(types.concat()))).transpose()?;

        let first = self.keys.len() + usize::from(self.times.is_some());
        let arranged = |side: usize| {
            let keys = self.keys.iter().map(|(pair, _)| pair[side].clone());
            self.streams[side].clone().project(
                keys.chain(self.times.iter().map(|it| at(it[side])))
                    .chain(payloads[side].iter().copied().map(at))
                    .collect(),
            )
        };
        let inputs = vec![arranged(0)?, arranged(1)?];
        let emitted = |side: usize| {
            let column = |it| {
                if kind.has_pairs() && kind.tracks(1 - side) {
                    ColumnInfo::untimed(it)
                } else {
                    kept(side, it)
                }
            };
            inputs[side].columns[first..].iter().map(column).collect()
        };
        let output = [
            emitted(0),
            match kind {
                JoinKind::Mark => vec![ColumnInfo::new("EXISTS", Type::Boolean.arrow())],
                JoinKind::Semi | JoinKind::Anti => Vec::new(),
                _ => emitted(1),
            },
        ];
        order.truncate(if kind.has_pairs() { order.len() } else { payloads[0].len() });
        let parameters = format!("{word} {strict_keys:?} {tested:x}");
        let join = Join {
            kind,
            strict_keys,
            payloads: [0, 1].map(|side| first..inputs[side].columns.len()),
            condition: program.map(|program| PairCondition { program, types }),
        };
        Ok((
            Stateful {
                sql,
                parameters,
                ..Stateful::new(name, place, inputs, self.keys.len(), output)
            },
            join,
            Finish { order, filters },
        ))
    }

    /// Takes out the conditions that bound the right side's time from the left's, if they do so both ways.
    fn take_interval(&mut self) -> Option<(Clock, RangeInclusive<i64>)> {
        let (columns, width) = (self.columns(), self.streams[0].columns.len());
        let (mut low, mut high, mut times) = (None::<i64>, None::<i64>, None);
        let mut is_bound = |a: &Expr, op: Operator, b: &Expr| {
            let ((a, a_offset), (b, b_offset)) =
                (shifted_time(a, &columns)?, shifted_time(b, &columns)?);
            let (pair, op, distance) = if a < b {
                ([a, b], op.swap()?, a_offset - b_offset)
            } else {
                ([b, a], op, b_offset - a_offset)
            };
            let (from, to) = match op {
                Operator::Eq => (Some(distance), Some(distance)),
                Operator::Gt | Operator::GtEq => {
                    (Some(distance + i64::from(op == Operator::Gt)), None)
                }
                Operator::Lt | Operator::LtEq => {
                    (None, Some(distance - i64::from(op == Operator::Lt)))
                }
                _ => return None,
            };
            let fits = pair[0] < width
                && pair[1] >= width
                && columns[a].clock == columns[b].clock
                && *times.get_or_insert(pair) == pair;
            fits.then(|| (low, high) = (low.max(from), high.into_iter().chain(to).min()))
        };
        let keys = Vec::from_iter(
            self.keys
                .iter()
                .filter(|([a, b], _)| {
                    is_bound(a, Operator::Eq, &substitute(b, |it| at(it + width))).is_none()
                })
                .cloned(),
        );
        let is_other = |it: &&Expr| !matches!(it, Expr::BinaryExpr(it) if is_bound(&it.left, it.op, &it.right).is_some());
        let conditions = Vec::from_iter(self.conditions.iter().filter(is_other).cloned());
        let ([left, right], offsets) = (times?, low?..=high?);
        (self.keys, self.conditions, self.times) = (keys, conditions, Some([left, right - width]));
        Some((columns[left].clock?, offsets))
    }

    /// Whether a side has at most one row for each key of the join.
    fn is_unique(&self, side: usize) -> bool {
        let key = self.streams[side].key.as_ref();
        key.is_some_and(|it| it.columns.iter().all(|key| self.key_columns(side).contains(key)))
    }

    /// The key of the output, if the changes of each of its values stay on one path.
    fn upsert_key(&self) -> Option<Vec<usize>> {
        let left = self.streams[0].key.as_ref()?.columns.clone();
        let stays = self.key_columns(0).len() == self.keys.len()
            && self.key_columns(0).iter().all(|column| left.contains(column));
        (stays && !self.kind.tracks(1) && (self.is_unique(1) || !self.kind.has_pairs()))
            .then_some(left)
    }
}

/// The time attribute in `time`, `time + interval` or `time - interval`, and the milliseconds added.
fn shifted_time(expr: &Expr, columns: &[ColumnInfo]) -> Option<(usize, i64)> {
    let Some((kernel, [time, interval])) = Kernel::of(expr) else {
        return as_index(expr)
            .filter(|index| columns[*index].clock.is_some())
            .map(|index| (index, 0));
    };
    let is_millis = matches!(interval, Expr::Literal(it, _) if it.data_type() == Type::IntervalDayTime.arrow() && !it.is_null());
    let sign =
        ["-", "", "+"].iter().position(|it| *it == kernel.name()).filter(|_| is_millis)? as i64 - 1;
    let (column, offset) = shifted_time(time, columns)?;
    Some((column, offset + sign * constant(interval)?.int()))
}

impl Planner<'_> {
    fn sides(&mut self, join: &datafusion_expr::Join) -> Result<Sides> {
        let kind = match join.join_type {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left => JoinKind::Left,
            JoinType::Right => JoinKind::Right,
            JoinType::Full => JoinKind::Full,
            JoinType::LeftSemi => JoinKind::Semi,
            JoinType::LeftAnti if !join.null_aware => JoinKind::Anti,
            JoinType::LeftMark if !join.null_aware => JoinKind::Mark,
            _ => return Err(self.statement.unsupported("this form of subquery")),
        };
        let (left, right, is_strict) = (
            join.left.schema(),
            join.right.schema(),
            join.null_equality == NullEquality::NullEqualsNothing,
        );
        let keys = join
            .on
            .iter()
            .map(|(a, b)| Ok(([self.positional(a, left)?, self.positional(b, right)?], is_strict)));
        let (mut keys, both, mut conditions) =
            (keys.collect::<Result<Vec<_>>>()?, left.join(right)?, Vec::new());
        let side_of = |expr: &Expr| {
            let sides = Vec::from_iter(
                expr.column_refs().into_iter().map(|it| usize::from(right.has_column(it))),
            );
            sides.first().copied().filter(|first| sides.iter().all(|side| side == first))
        };
        for condition in join.filter.iter().flat_map(split_conjunction) {
            match condition {
                Expr::BinaryExpr(it)
                    if it.op == Operator::IsNotDistinctFrom
                        && side_of(&it.left)
                            .zip(side_of(&it.right))
                            .is_some_and(|(a, b)| a != b) =>
                {
                    let (a, b) = if side_of(&it.left) == Some(0) {
                        (&it.left, &it.right)
                    } else {
                        (&it.right, &it.left)
                    };
                    keys.push(([self.positional(a, left)?, self.positional(b, right)?], false));
                }
                Expr::Literal(..) if constant(condition).is_some_and(|it| it.is_true()) => {}
                _ => conditions.push(self.positional(condition, &both)?),
            }
        }
        Ok(Sides {
            kind,
            streams: [self.plan(&join.left)?, self.plan(&join.right)?],
            keys,
            times: None,
            conditions,
        })
    }

    pub(super) fn join(&mut self, join: &datafusion_expr::Join) -> Result<Stream> {
        let mut names =
            join.left.schema().fields().iter().flat_map(|a| {
                join.right.schema().fields().iter().map(move |b| (a.name(), b.name()))
            });
        let place = &names
            .find_map(|(left, right)| self.origins.join(left, right))
            .unwrap_or(&self.statement)
            .clone();
        let mut sides = self.sides(join)?;
        let updates = sides.streams.each_ref().map(|stream| stream.updates);
        let window = |bound| {
            sides.keys.iter().position(|(pair, _)| {
                let [left, right] = [0, 1].map(|side| {
                    as_index(&pair[side])
                        .and_then(|it| sides.streams[side].columns[it].window.as_ref())
                });
                left == right
                    && left.is_some_and(|(its_bound, windows)| {
                        *its_bound == bound && !windows.are_sessions()
                    })
            })
        };
        if updates == [false; 2] && window(Bound::Start).is_some() && window(Bound::End).is_some() {
            let (operator, join, finish) =
                sides.arrange("WindowJoin", place, |_, column| column.after_window())?;
            let keys = Vec::from_iter(0..operator.keys);
            let (_, end, windows) = operator.inputs[0]
                .window_among(&keys)
                .ok_or_else(|| place.unsupported("a join by two kinds of window"))?;
            let operator = Stateful { clock: Some(Clock::Event), is_windowed: true, ..operator };
            return Ok(finish.apply(
                self.add_stateful(operator, Slices::new(join, windows, Slicing::Attached(end)))?,
            ));
        }
        if updates == [false; 2]
            && sides.kind.has_pairs()
            && let Some((clock, offsets)) = sides.take_interval()
        {
            let joined_by = [0, 1].map(|side| {
                sides.times.map(|times| sides.streams[side].columns[times[side]].meaning)
            });
            // The watermark is held back only for the times that the join goes by.
            let kept = |side: usize, column: &ColumnInfo| ColumnInfo {
                clock: column.clock.filter(|it| {
                    *it == Clock::Processing || joined_by[side] == Some(column.meaning)
                }),
                ..column.untimed()
            };
            let (operator, join, finish) = sides.arrange("IntervalJoin", place, kept)?;
            let logic = IntervalJoin {
                join,
                time: time_column(clock, operator.keys),
                interval: Interval(offsets.clone()),
            };
            let operator = Stateful {
                sql: format!(
                    "{}, from {} to {} ms later",
                    operator.sql,
                    offsets.start(),
                    offsets.end()
                ),
                parameters: format!("{} {offsets:?}", operator.parameters),
                clock: Some(clock),
                is_windowed: true,
                watermark_delay: if clock == Clock::Event { logic.delay() } else { 0 },
                ..operator
            };
            return Ok(finish.apply(self.add_stateful(operator, logic)?));
        }
        let (key, unique) = (sides.upsert_key(), [0, 1].map(|side| sides.is_unique(side)));
        let (operator, join, finish) =
            sides.arrange("Join", place, |_, column| column.untimed())?;
        let moved = |key: Vec<usize>| {
            key.iter()
                .filter_map(|column| finish.order.iter().position(|it| it == column))
                .collect()
        };
        let time_to_live = self.settings.state_ttl.map(chainring_chain::millis_of);
        let logic = RegularJoin { join, updates, unique, time_to_live };
        let operator = Stateful {
            updates: logic.retracts(),
            upsert_key: key.map(|key| UpsertKey { columns: moved(key), is_paired: false }),
            ..operator
        };
        Ok(finish.apply(self.add_stateful(operator, logic)?))
    }
}
