//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`: as table functions, and in `GROUP BY`.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Binder;
use super::calls::{name_of, positional};
use super::expr::{Clause, Exprs, form};
use super::from::TableCall;
use super::relation::{Attribute, Relation};
use crate::Result;
use crate::data::time::Zone;
use crate::data::{Field, Type};
use crate::error::Place;
use crate::functions::Typed;
use crate::logical::Op;
use crate::operators::window::{Shape, Windows};

const COLUMNS: [&str; 3] = ["window_start", "window_end", "window_time"];

/// The most windows that one row may be in.
const MAX_OVERLAP: i64 = 1_000_000;

/// The names of a window's lengths. An offset may follow them.
fn lengths_of(function: &str) -> Option<&'static [&'static str]> {
    Some(match function {
        "TUMBLE" => &["SIZE"],
        "HOP" => &["SLIDE", "SIZE"],
        "CUMULATE" => &["STEP", "SIZE"],
        "SESSION" => &["GAP"],
        _ => return None,
    })
}

/// Windows over a time.
#[derive(Clone, PartialEq)]
pub(super) struct WindowCall {
    time: Typed,
    windows: Windows,
    place: Place,
}

/// A window in `GROUP BY`.
pub(super) struct GroupWindow {
    call: WindowCall,
    pub columns: Vec<Field>,
}

impl Exprs<'_, '_> {
    /// `args` are the time, the lengths, and perhaps an offset.
    fn window_call(
        &mut self,
        function: &str,
        args: &[&ast::Expr],
        place: &Place,
    ) -> Result<WindowCall> {
        let names = lengths_of(function).unwrap_or_default();
        if !(names.len() + 1..=names.len() + 1 + usize::from(function != "SESSION"))
            .contains(&args.len())
        {
            return Err(place.error(format_args!(
                "{function} takes a time, and then its {}",
                names.join(" and ").to_lowercase()
            )));
        }
        let time = self.bind(args[0])?;
        let zone = match time.ty {
            Type::Timestamp(..=3) => Zone::utc(),
            Type::TimestampLtz(..=3) => self.binder.context.zone.clone(),
            _ => {
                return Err(self.binder.place_of(args[0]).error(format_args!(
                    "a window needs a time attribute, and this is {}",
                    time.ty
                )));
            }
        };
        let mut lengths = Vec::new();
        for (index, arg) in args[1..].iter().enumerate() {
            let (length, place, is_offset) =
                (self.bind(arg)?, self.binder.place_of(*arg), index == names.len());
            let fits = length.ty == Type::IntervalDayTime
                || is_offset && matches!(length.ty, Type::Time(_));
            let millis = length
                .constant()
                .map(|it| it.int())
                .filter(|millis| fits && (*millis > 0 || is_offset) && millis.abs() < 1 << 50);
            lengths.push(millis.ok_or_else(|| {
                place
                    .error("this must be a positive interval of days to seconds")
                    .help("write INTERVAL '10' MINUTE")
            })?);
        }
        let shape = match (function, &lengths[..]) {
            ("HOP" | "CUMULATE", [step, size, ..]) if size / step > MAX_OVERLAP => {
                return Err(
                    place.error(format_args!("a row may be in {MAX_OVERLAP} windows at most"))
                );
            }
            ("HOP", &[slide, size, ..]) => Shape::Hop { slide, size },
            ("CUMULATE", &[step, size, ..]) if size % step == 0 => Shape::Cumulate { step, size },
            ("CUMULATE", _) => return Err(place.error("the size must be a multiple of the step")),
            ("SESSION", _) => Shape::Session { gap: lengths[0] },
            _ => Shape::Tumble { size: lengths[0] },
        };
        Ok(WindowCall {
            time,
            windows: Windows { shape, offset: lengths.get(names.len()).map_or(0, |it| *it), zone },
            place: place.clone(),
        })
    }

    /// The window that an item of `GROUP BY` is, if it is one.
    pub(super) fn group_window(
        &mut self,
        item: &ast::Expr,
        place: &Place,
    ) -> Result<Option<WindowCall>> {
        let ast::Expr::Function(function) = item else { return Ok(None) };
        let (name, args) =
            (name_of(&function.name), positional(&function.args).unwrap_or_default());
        lengths_of(&name).map(|_| self.window_call(&name, &args, place)).transpose()
    }

    /// `TUMBLE_START(…)` and the like, if the name is one of those.
    pub(super) fn window_property(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        place: &Place,
    ) -> Option<Result<Typed>> {
        let (function, property) =
            name.split_once('_').filter(|(function, _)| lengths_of(function).is_some())?;
        let index =
            ["START", "END", "ROWTIME", "PROCTIME"].iter().position(|it| *it == property)?.min(2);
        Some(self.window_call(function, args, place).and_then(|call| match &self.clause {
            Clause::Select(collected)
                if let Some(window) =
                    collected.grouping.window.as_ref().filter(|it| it.call == call) =>
            {
                Ok(Typed::of(&window.columns[index]))
            }
            _ => Err(place.error(format_args!(
                "{name} needs a {function} with the same arguments in GROUP BY"
            ))),
        }))
    }
}

impl Binder<'_> {
    /// Adds the window's columns to the plan, and gives them.
    pub(super) fn add_group_window(
        &mut self,
        relation: &mut Relation,
        call: WindowCall,
        keys: &[Typed],
    ) -> Result<GroupWindow> {
        let (keys, place) = (if call.windows.are_sessions() { keys } else { &[] }, &call.place);
        let mut partition =
            self.compute(relation, &[std::slice::from_ref(&call.time), keys].concat(), place)?;
        let instant = if let Type::TimestampLtz(_) = call.time.ty {
            Type::TimestampLtz(3)
        } else {
            Type::Timestamp(3)
        };
        let types = [Type::Timestamp(3), Type::Timestamp(3), instant];
        let columns =
            Vec::from_iter(COLUMNS.iter().zip(types).map(|(name, ty)| self.fresh(name, ty, place)));
        if self.is_proctime(&call.time) {
            self.proctimes.insert(columns[2].name.clone());
        }
        let op = Op::Window { windows: call.windows.clone(), time: partition.remove(0), partition };
        *relation = relation.clone().then(op, columns.clone(), place)?;
        Ok(GroupWindow { call, columns })
    }

    pub(super) fn window_function(
        &mut self,
        call: &TableCall<'_>,
        place: &Place,
    ) -> Result<Relation> {
        let names = [&["DATA", "TIMECOL"], lengths_of(&call.name).unwrap_or_default(), &["OFFSET"]]
            .concat();
        let usage = || {
            let lengths =
                Vec::from_iter(names[2..names.len() - 1].iter().map(|name| name.to_lowercase()));
            let error = place.error(format_args!("these are not the arguments of {}", call.name));
            error.help(format_args!(
                "write {}(TABLE t, DESCRIPTOR(time), {})",
                call.name,
                lengths.join(", ")
            ))
        };
        let mut args = vec![None; names.len()];
        for (position, arg) in call.args.iter().enumerate() {
            let (index, arg) = match arg {
                FunctionArg::Named { name, arg, .. } => {
                    (names.iter().position(|it| it.eq_ignore_ascii_case(&name.value)), arg)
                }
                FunctionArg::Unnamed(arg) | FunctionArg::ExprNamed { arg, .. } => {
                    (Some(position), arg)
                }
            };
            let (Some(slot @ None), FunctionArgExpr::Expr(arg)) =
                (index.and_then(|index| args.get_mut(index)), arg)
            else {
                return Err(usage());
            };
            *slot = Some(arg);
        }
        let mut args = Vec::from_iter(args.into_iter().map_while(|arg| arg));
        let (table, descriptor) = match args[..] {
            [table, ast::Expr::Function(descriptor), ..]
                if name_of(&descriptor.name) == "DESCRIPTOR" =>
            {
                (
                    form(table, "TABLE").unwrap_or(vec![table]),
                    positional(&descriptor.args).filter(|it| it.len() == 1).ok_or_else(usage)?,
                )
            }
            _ => return Err(usage()),
        };
        let mut relation = match table[0] {
            ast::Expr::Subquery(query) => self.query(query, None)?,
            ast::Expr::CompoundIdentifier(path) => {
                self.named_relation(&self.object_name(&path.clone().into())?)?
            }
            _ => return Err(usage()),
        };
        if table.len() > 1 && call.name != "SESSION" {
            return Err(place.error("only SESSION takes PARTITION BY"));
        }
        args[1] = descriptor[0];
        let mut exprs = self.exprs(relation.scope(None), Clause::Plain("a window"));
        let (window, keys) = (
            exprs.window_call(&call.name, &args[1..], place)?,
            exprs.all(table[1..].iter().copied())?,
        );
        let added = self.add_group_window(&mut relation, window, &keys)?.columns;
        if let Some(column) =
            relation.columns.iter().find(|column| COLUMNS.contains(&&*column.name))
        {
            return Err(place
                .error(format_args!("the table has a column `{}` already", column.name))
                .help("rename it in a view"));
        }
        relation.columns.extend(
            COLUMNS.iter().zip(&added).map(|(name, field)| Attribute::new(*name, Typed::of(field))),
        );
        Ok(relation)
    }
}
