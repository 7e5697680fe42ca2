//! `MATCH_RECOGNIZE`.

use sqlparser::ast::{
    self, AfterMatchSkip, Ident, MatchRecognizePattern as Syntax, MatchRecognizeSymbol,
    RepetitionQuantifier, RowsPerMatch, TableFactor,
};

use super::Binder;
use super::expr::{Clause, Exprs};
use super::over::sort_order;
use super::relation::{Attribute, Relation};
use crate::Result;
use crate::data::{Field, Type};
use crate::error::Place;
use crate::functions::Typed;
use crate::logical::{MatchClause, Navigation, Op, SortKey};
use crate::operators::pattern::{Contiguity, Link, Matcher, Selection, Skip, Step};
use crate::syntax::{FORM, WITHIN};

/// What the conditions and measures take from the rows of a match.
pub(super) struct Navigations {
    variables: Vec<String>,
    /// The first key of `ORDER BY`.
    time: Typed,
    /// Each with the arguments that are yet to become columns.
    found: Vec<(Navigation, Vec<Typed>)>,
    /// Within the argument of one, the variables that it has named.
    named: Option<Vec<Option<usize>>>,
}

impl Exprs<'_, '_> {
    fn navigations(&mut self) -> Option<&mut Navigations> {
        if let Clause::Match(navigations) = &mut self.clause { Some(navigations) } else { None }
    }

    /// Binds what is evaluated on single rows, all of one variable, and makes a column of it.
    fn navigate(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<(Selection, Vec<Typed>, Type)>,
        place: &Place,
    ) -> Result<Typed> {
        if self.navigations().and_then(|it| it.named.replace(Vec::new())).is_some() {
            return Err(place.error("FIRST, LAST and aggregates cannot stand in each other"));
        }
        let (selection, args, ty) = bind(self)?;
        let Clause::Match(navigations) = &mut self.clause else {
            unreachable!("the callers have checked")
        };
        let named = navigations.named.take().unwrap_or_default();
        let step = named.first().copied().flatten();
        if named.iter().any(|other| *other != step) {
            return Err(place.error("this must refer to a single pattern variable"));
        }
        let is_same = |(it, its_args): &&(Navigation, _)| {
            (it.step, &it.selection, its_args) == (step, &selection, &args)
        };
        if let Some((known, _)) = navigations.found.iter().find(is_same) {
            return Ok(Typed::of(&known.field));
        }
        let field = self.binder.fresh(&place.excerpt(), ty, place);
        navigations
            .found
            .push((Navigation { field: field.clone(), step, selection, args: Vec::new() }, args));
        Ok(Typed::of(&field))
    }

    fn of_one_row(
        &mut self,
        selection: Selection,
        expr: &ast::Expr,
        place: &Place,
    ) -> Result<Typed> {
        self.navigate(
            |exprs| exprs.bind(expr).map(|value| (selection, vec![value.clone()], value.ty)),
            place,
        )
    }

    /// A column in `DEFINE` or `MEASURES`, which by itself is that of the variable's last row.
    pub(super) fn pattern_column(
        &mut self,
        path: &[Ident],
        place: &Place,
    ) -> Option<Result<Typed>> {
        let Navigations { variables, named, .. } = self.navigations()?;
        let Some(named) = named else {
            return Some(self.of_one_row(
                Selection::Last(0),
                &ast::Expr::CompoundIdentifier(path.to_vec()),
                place,
            ));
        };
        let step =
            variables.iter().position(|variable| path.len() > 1 && *variable == path[0].value);
        named.push(step);
        let column = ast::Expr::CompoundIdentifier(path[usize::from(step.is_some())..].to_vec());
        Some(self.binder.exprs(self.scope, Clause::Plain("a pattern")).bind(&column))
    }

    pub(super) fn pattern_aggregate(
        &mut self,
        name: &str,
        function: &ast::Function,
        place: &Place,
    ) -> Result<Typed> {
        let bind = |exprs: &mut Self| {
            let call = exprs.aggregate_call(name, function, place)?;
            Ok((Selection::Aggregate(call.aggregate.clone()), call.args, call.aggregate.result))
        };
        self.navigate(bind, place)
    }

    /// `FIRST`, `LAST` and the like, if the name is one of those.
    pub(super) fn navigation(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        place: &Place,
    ) -> Option<Result<Typed>> {
        let time = self.navigations()?.time.clone();
        Some(match (name, args) {
            ("FIRST" | "LAST", [value, offset @ ..]) if offset.len() <= 1 => {
                let Ok(offset) = offset.first().map_or(Ok(0), |it| it.to_string().parse()) else {
                    return Some(Err(place.error("the offset must be a count of rows")));
                };
                self.of_one_row(
                    if name == "FIRST" {
                        Selection::First(offset)
                    } else {
                        Selection::Last(offset)
                    },
                    value,
                    place,
                )
            }
            ("MATCH_ROWTIME" | "MATCH_PROCTIME", [] | [_]) => {
                self.navigate(|_| Ok((Selection::Last(0), vec![time.clone()], time.ty)), place)
            }
            ("PREV" | "NEXT" | "CLASSIFIER" | "MATCH_NUMBER", _) => {
                Err(place.unsupported(name).help("use FIRST or LAST with an offset"))
            }
            _ => return None,
        })
    }
}

/// Of one key.
const MAX_PARTIAL_MATCHES: usize = 100_000;

/// The variables in order, each with how often it comes.
fn steps(pattern: &Syntax, place: &Place) -> Result<Vec<(String, Step)>> {
    use RepetitionQuantifier as Q;
    let (inner, quantifier, is_reluctant) = match pattern {
        Syntax::Concat(parts) => {
            return Ok(parts
                .iter()
                .map(|part| steps(part, place))
                .collect::<Result<Vec<_>>>()?
                .concat());
        }
        Syntax::Group(inner) => return steps(inner, place),
        Syntax::Repetition(inner, Q::AtMostOne)
            if let Syntax::Repetition(inner, quantifier) = &**inner =>
        {
            (&**inner, quantifier, true)
        }
        Syntax::Repetition(inner, quantifier) => (&**inner, quantifier, false),
        single => (single, &Q::Exactly(1), false),
    };
    let Syntax::Symbol(MatchRecognizeSymbol::Named(name)) = inner else {
        return Err(
            place.unsupported("a pattern with alternatives, repeated groups, anchors or PERMUTE")
        );
    };
    let (min, max) = match *quantifier {
        Q::ZeroOrMore => (0, u32::MAX),
        Q::OneOrMore => (1, u32::MAX),
        Q::AtMostOne => (0, 1),
        Q::Exactly(count) => (count, count),
        Q::AtLeast(min) => (min, u32::MAX),
        Q::AtMost(max) => (0, max),
        Q::Range(min, max) => (min, max),
    };
    match (min, max) {
        _ if min > max || max == 0 => {
            Err(place.error(format_args!("`{}` can never match so often", name.value)))
        }
        (0, 1) if is_reluctant => Err(place.unsupported("the quantifier ??")),
        _ => Ok(vec![(
            name.value.clone(),
            Step {
                min,
                max,
                inner: Contiguity::Strict,
                is_greedy: !is_reluctant && min != max && max > 1,
                ..Step::new(Link::Then(Contiguity::Strict))
            },
        )]),
    }
}

impl Binder<'_> {
    fn variable(&self, variables: &[String], name: &Ident) -> Result<usize> {
        variables.iter().position(|variable| *variable == name.value).ok_or_else(|| {
            let error = self
                .place(name.span)
                .error(format_args!("the pattern has no variable `{}`", name.value));
            error.suggest(&name.value, variables.iter().map(String::as_str))
        })
    }

    /// The pattern without its `WITHIN`, and its variables.
    fn pattern(
        &self,
        syntax: &Syntax,
        skip: Option<&AfterMatchSkip>,
        place: &Place,
    ) -> Result<(Matcher, Vec<String>)> {
        let (variables, steps): (Vec<_>, Vec<_>) = steps(syntax, place)?.into_iter().unzip();
        if let Some(twice) =
            variables.iter().enumerate().find(|(index, it)| variables[..*index].contains(it))
        {
            return Err(place
                .error(format_args!("the pattern has `{}` twice", twice.1))
                .help("define a second variable like it"));
        } else if steps.iter().all(|step| step.min == 0) {
            return Err(place.error("a pattern must need at least one row"));
        } else if steps.last().is_some_and(|step| step.is_greedy) {
            return Err(place
                .unsupported("a greedy quantifier at the end of a pattern")
                .help("end it with a variable that stops the repetition"));
        }
        let skip = match skip {
            None | Some(AfterMatchSkip::ToNextRow) => Skip::ToNext,
            Some(AfterMatchSkip::PastLastRow) => Skip::PastLast,
            Some(AfterMatchSkip::ToFirst(name)) => Skip::ToFirst(self.variable(&variables, name)?),
            Some(AfterMatchSkip::ToLast(name)) => Skip::ToLast(self.variable(&variables, name)?),
        };
        Ok((
            Matcher { steps, within: None, skip, must_skip: true, limit: MAX_PARTIAL_MATCHES },
            variables,
        ))
    }

    pub(super) fn match_recognize(
        &mut self,
        factor: &TableFactor,
        place: &Place,
    ) -> Result<Relation> {
        let TableFactor::MatchRecognize {
            table,
            partition_by,
            order_by,
            measures,
            rows_per_match,
            after_match_skip,
            pattern,
            symbols,
            ..
        } = factor
        else {
            unreachable!("the caller has checked")
        };
        if let Some(RowsPerMatch::AllRows(_)) = rows_per_match {
            return Err(place.unsupported("ALL ROWS PER MATCH"));
        }
        let (mut input, (mut pattern, variables)) =
            (self.factor(table, None)?, self.pattern(pattern, after_match_skip.as_ref(), place)?);
        let mut plain = self.exprs(input.scope(None), Clause::Plain("MATCH_RECOGNIZE"));
        let (keys, order) =
            (plain.all(partition_by)?, plain.all(order_by.iter().map(|key| &key.expr))?);
        let time = order
            .first()
            .cloned()
            .ok_or_else(|| place.error("MATCH_RECOGNIZE needs ORDER BY a time attribute"))?;
        let name_of = |key: &Typed| {
            input
                .columns
                .iter()
                .find(|column| column.value == *key)
                .map(|column| column.name.clone())
        };
        let key_names = keys
            .iter()
            .map(name_of)
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| place.error("PARTITION BY takes only columns here"))?;

        let mut navigations = Navigations {
            variables: variables.clone(),
            time: time.clone(),
            found: Vec::new(),
            named: None,
        };
        let mut exprs = self.exprs(input.scope(None), Clause::Match(&mut navigations));
        let mut conditions = vec![Typed::literal(true, Type::Boolean).expr; variables.len()];
        for ast::SymbolDefinition { symbol, definition } in symbols {
            if symbol.quote_style == Some(FORM) && symbol.value == WITHIN {
                let millis = Some(exprs.bind(definition)?)
                    .filter(|it| it.ty == Type::IntervalDayTime)
                    .and_then(|it| it.constant());
                pattern.within =
                    Some(millis.map(|it| it.int()).filter(|it| *it > 0).ok_or_else(|| {
                        place.error("WITHIN takes a positive interval of days to seconds")
                    })?);
            } else {
                conditions[exprs.binder.variable(&variables, symbol)?] =
                    exprs.condition(definition)?.expr;
            }
        }
        let values = exprs.all(measures.iter().map(|measure| &measure.expr))?;
        let is_time = |index: &usize| matches!(&measures[*index].expr, ast::Expr::Function(it) if super::calls::name_of(&it.name).starts_with("MATCH_"));
        let time_measures = Vec::from_iter((0..measures.len()).filter(is_time));

        let args = navigations.found.iter().flat_map(|(_, args)| args);
        let mut names = self
            .compute(
                &mut input,
                &Vec::from_iter(keys.iter().chain(&order).chain(args).cloned()),
                place,
            )?
            .into_iter();
        let partition = names.by_ref().take(keys.len()).collect();
        let order = order_by
            .iter()
            .zip(&mut names)
            .map(|(key, column)| SortKey { column, order: sort_order(key) })
            .collect();
        let navigations = navigations
            .found
            .into_iter()
            .map(|(it, args)| Navigation { args: names.by_ref().take(args.len()).collect(), ..it });
        let clause = MatchClause {
            partition,
            order,
            pattern,
            navigations: navigations.collect(),
            conditions,
            measures: values.iter().map(|value| value.expr.clone()).collect(),
            time_measures,
        };
        let aliases = measures
            .iter()
            .map(|measure| self.declared(&measure.alias).map(str::to_owned))
            .collect::<Result<Vec<_>>>()?;
        let named =
            Vec::from_iter(key_names.into_iter().chain(aliases).zip(keys.iter().chain(&values)));
        let added: Vec<Field> =
            named.iter().map(|(name, value)| self.fresh(name, value.ty.clone(), place)).collect();
        if self.is_proctime(&time) {
            self.proctimes.extend(
                clause.time_measures.iter().map(|index| added[keys.len() + index].name.clone()),
            );
        }
        input.columns = named
            .into_iter()
            .zip(&added)
            .map(|((name, _), field)| Attribute::new(name, Typed::of(field)))
            .collect();
        input.then(Op::Match(clause.into()), added, place)
    }
}
