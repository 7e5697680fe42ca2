//! Calls with `OVER`.

use sqlparser::ast::{
    self, NamedWindowDefinition, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec,
    WindowType,
};

use super::aggregates::AggregateCall;
use super::expr::{Clause, Exprs};
use super::{Binder, Relation};
use crate::Result;
use crate::data::{Field, SortOrder, Type};
use crate::error::Place;
use crate::functions::Typed;
use crate::logical::{Frame, Op, OverCall, SortKey};
use crate::operators::aggregate::Function;

/// A window, and the calls on it.
pub(super) struct OverWindow {
    partition: Vec<Typed>,
    order: Vec<(Typed, SortOrder)>,
    frame: Frame,
    calls: Vec<(AggregateCall, Field)>,
    place: Place,
}

impl OverWindow {
    pub fn values(&mut self) -> impl Iterator<Item = &mut Typed> {
        let args = self.calls.iter_mut().flat_map(|(call, _)| &mut call.args);
        self.partition.iter_mut().chain(self.order.iter_mut().map(|(key, _)| key)).chain(args)
    }
}

/// As in Flink, `NULL` is lowest.
pub(super) fn sort_order(key: &ast::OrderByExpr) -> SortOrder {
    let descending = key.options.sort == Some(ast::OrderBySort::Desc);
    SortOrder { descending, nulls_first: key.options.nulls_first.unwrap_or(!descending) }
}

/// The window with all that it takes from named ones, each of which must be declared before the next.
fn resolved(
    window: &WindowType,
    named: &[NamedWindowDefinition],
    binder: &Binder<'_>,
) -> Result<WindowSpec> {
    let (name, own) = match window {
        WindowType::NamedWindow(name) => (name, None),
        WindowType::WindowSpec(spec) => match &spec.window_name {
            Some(name) => (name, Some(spec.clone())),
            None => return Ok(spec.clone()),
        },
    };
    let Some(index) = named.iter().position(|definition| definition.0.value == name.value) else {
        let error =
            binder.place(name.span).error(format_args!("there is no window `{}`", name.value));
        return Err(error.suggest(&name.value, named.iter().map(|definition| &*definition.0.value)));
    };
    let base = match named[index].1.clone() {
        NamedWindowExpr::NamedWindow(name) => WindowType::NamedWindow(name),
        NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec),
    };
    let mut spec = resolved(&base, &named[..index], binder)?;
    if let Some(own) = own {
        spec.partition_by.extend(own.partition_by);
        spec.order_by.extend(own.order_by);
        spec.window_frame = own.window_frame.or(spec.window_frame);
    }
    Ok(spec)
}

impl Exprs<'_, '_> {
    pub(super) fn over(
        &mut self,
        name: &str,
        function: &ast::Function,
        place: &Place,
    ) -> Result<Typed> {
        let (Clause::Select(collected), Some(window)) = (&self.clause, &function.over) else {
            return Err(place
                .error("OVER belongs in SELECT or QUALIFY")
                .help("filter on its result in an outer query"));
        };
        let (spec, earlier) =
            (resolved(window, &collected.named_windows, self.binder)?, collected.over_calls);
        let mut call = self.aggregate_call(name, function, place)?;
        let partition = self.all(&spec.partition_by)?;
        let order = spec
            .order_by
            .iter()
            .map(|key| Ok((self.bind(&key.expr)?, sort_order(key))))
            .collect::<Result<Vec<_>>>()?;
        if let Function::Rank { .. } = call.aggregate.function {
            (call.args, call.aggregate.args) =
                order.iter().map(|(key, _)| (key.clone(), key.ty.clone())).unzip();
        }
        let frame = match call.aggregate.function {
            Function::RowNumber | Function::Rank { .. } | Function::Lag { .. } => Frame::Rows(None),
            _ => self.frame(spec.window_frame.as_ref(), place)?,
        };
        let Clause::Select(collected) = &mut self.clause else { unreachable!("it was checked") };
        if std::mem::replace(&mut collected.over_calls, earlier + 1) != earlier {
            return Err(place.error("one OVER cannot stand in another"));
        }
        let is_same =
            |it: &OverWindow| (&it.partition, &it.order, it.frame) == (&partition, &order, frame);
        let index = collected.windows.iter().position(is_same).unwrap_or(collected.windows.len());
        if index == collected.windows.len() {
            collected.windows.push(OverWindow {
                partition,
                order,
                frame,
                calls: Vec::new(),
                place: place.clone(),
            });
        }
        let calls = &mut collected.windows[index].calls;
        let known = calls.iter().position(|(known, _)| *known == call).unwrap_or(calls.len());
        if known == calls.len() {
            let field = self.binder.fresh(name, call.aggregate.result.clone(), place);
            calls.push((call, field));
        }
        Ok(Typed::of(&calls[known].1))
    }

    fn frame(&mut self, frame: Option<&ast::WindowFrame>, place: &Place) -> Result<Frame> {
        let Some(frame) = frame else { return Ok(Frame::Range(None)) };
        let is_rows = frame.units == WindowFrameUnits::Rows;
        let preceding = match (
            &frame.start_bound,
            frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow),
        ) {
            _ if frame.units == WindowFrameUnits::Groups => {
                return Err(place.unsupported("a frame of GROUPS"));
            }
            (WindowFrameBound::CurrentRow, WindowFrameBound::CurrentRow) => Some(0),
            (WindowFrameBound::Preceding(None), WindowFrameBound::CurrentRow) => None,
            (WindowFrameBound::Preceding(Some(bound)), WindowFrameBound::CurrentRow) => {
                let bound = self.bind(bound)?;
                let fits =
                    if is_rows { bound.ty.is_integer() } else { bound.ty == Type::IntervalDayTime };
                let length =
                    bound.constant().map(|it| it.int()).filter(|length| fits && *length >= 0);
                Some(length.ok_or_else(|| {
                    place.error("ROWS takes a number, and RANGE an interval of days to seconds")
                })?)
            }
            _ => return Err(place.unsupported("a frame that does not end at the CURRENT ROW")),
        };
        Ok(if is_rows { Frame::Rows(preceding) } else { Frame::Range(preceding) })
    }
}

impl Binder<'_> {
    pub(super) fn add_over(
        &mut self,
        mut relation: Relation,
        mut window: OverWindow,
    ) -> Result<Relation> {
        let (values, place) =
            (Vec::from_iter(window.values().map(|value| value.clone())), &window.place);
        let mut names = self.compute(&mut relation, &values, place)?.into_iter();
        let partition = names.by_ref().take(window.partition.len()).collect();
        let order = window
            .order
            .iter()
            .zip(&mut names)
            .map(|((_, order), column)| SortKey { column, order: *order })
            .collect();
        let call = |(call, _): &(AggregateCall, _)| OverCall {
            aggregate: call.aggregate.clone(),
            args: names.by_ref().take(call.args.len()).collect(),
        };
        let op = Op::Over {
            partition,
            order,
            frame: window.frame,
            calls: window.calls.iter().map(call).collect(),
        };
        relation.then(op, window.calls.iter().map(|(_, field)| field.clone()).collect(), place)
    }
}
