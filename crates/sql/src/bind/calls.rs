//! Calls by name, of any kind of function.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::Binder;
use super::aggregates::{AGGREGATES, is_aggregate};
use super::expr::Exprs;
use crate::Result;
use crate::catalog::{ScalarBody, UserFunction};
use crate::data::Type;
use crate::error::Place;
use crate::functions::{self, Call, Cast, Typed, assignable};
use crate::syntax::{FORM, type_of};

/// What people who know other dialects may try, and what Flink has for it.
const ELSEWHERE: &[(&str, &str)] = &[
    ("DATE_TRUNC", "FLOOR(time TO DAY)"),
    ("DATEDIFF", "TIMESTAMPDIFF(DAY, from, to)"),
    ("DATE_ADD", "TIMESTAMPADD(DAY, count, time)"),
    ("DATE_PART", "EXTRACT(DAY FROM time)"),
    ("GROUP_CONCAT", "LISTAGG(text, separator)"),
    ("LENGTH", "CHAR_LENGTH(text)"),
    ("MEDIAN", "PERCENTILE(value, 0.5)"),
    ("NVL", "COALESCE(value, otherwise)"),
    ("SPLIT_PART", "SPLIT_INDEX(text, separator, index), which counts from 0"),
    ("STRING_AGG", "LISTAGG(text, separator)"),
    ("TO_CHAR", "DATE_FORMAT(time, 'yyyy-MM-dd')"),
];

/// The arguments, if all are expressions without names.
pub(super) fn positional(args: &FunctionArguments) -> Option<Vec<&ast::Expr>> {
    let expr = |arg| {
        if let &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) = arg {
            Some(expr)
        } else {
            None
        }
    };
    match args {
        FunctionArguments::None => Some(Vec::new()),
        FunctionArguments::List(list) => list.args.iter().map(expr).collect(),
        FunctionArguments::Subquery(_) => None,
    }
}

/// In capitals.
pub(super) fn name_of(name: &ast::ObjectName) -> String {
    let parts =
        name.0.iter().filter_map(|part| part.as_ident()).map(|part| part.value.to_uppercase());
    Vec::from_iter(parts).join(".")
}

impl Exprs<'_, '_> {
    pub(super) fn function(&mut self, function: &ast::Function, place: &Place) -> Result<Typed> {
        let name = name_of(&function.name);
        let is_form = function.name.0[0].as_ident().is_some_and(|it| it.quote_style == Some(FORM));
        let user = self.binder.catalog.functions.get(&name).filter(|_| !is_form);
        if function.over.is_some() {
            return self.over(&name, function, place);
        } else if user.map_or(is_aggregate(&name), |it| matches!(it, UserFunction::Aggregate(..))) {
            return self.aggregate(&name, function, place);
        }
        let has_clauses = matches!(&function.args, FunctionArguments::List(it) if it.duplicate_treatment.is_some() || !it.clauses.is_empty())
            || function.filter.is_some()
            || function.null_treatment.is_some()
            || !function.within_group.is_empty();
        let built_in =
            functions::find(&name).filter(|_| is_form || name.starts_with(char::is_alphabetic));
        let args = positional(&function.args).filter(|_| !has_clauses);
        if let Some(special) = args.as_ref().and_then(|args| self.special(&name, args, place)) {
            return special;
        }
        let args =
            || args.ok_or_else(|| place.error(format_args!("{name} takes only plain arguments")));
        match (user, built_in) {
            (Some(UserFunction::Scalar(parameters, result, body)), _) => {
                let args = self.all(args()?)?;
                self.binder.user_call(&name, args, (parameters, result), body, place)
            }
            (Some(_), _) => Err(place
                .error(format_args!("{name} gives rows"))
                .help(format_args!("write FROM t, LATERAL TABLE({name}(…))"))),
            (_, Some(function)) => {
                let args = self.all(args()?)?;
                function.bind(Call::new(function.name(), args, self.binder.context, place))
            }
            _ => Err(self.unknown_function(&name, place)),
        }
    }

    /// Calls whose arguments are not simply values.
    fn special(&mut self, name: &str, args: &[&ast::Expr], place: &Place) -> Option<Result<Typed>> {
        match (name, args) {
            ("CAST" | "TRY_CAST", [value, ast::Expr::Value(ty)]) => {
                let (ty, cast) = (
                    type_of(&ty.value.clone().into_string()?)?,
                    if name == "CAST" { Cast::Explicit } else { Cast::Try },
                );
                Some(
                    self.bind(value)
                        .and_then(|value| cast.bind(value, &ty, self.binder.context, place)),
                )
            }
            ("GROUPING" | "GROUPING_ID" | "GROUP_ID", _) => Some(self.grouping(args, place)),
            _ => self
                .window_property(name, args, place)
                .or_else(|| self.navigation(name, args, place)),
        }
    }

    fn unknown_function(&self, name: &str, place: &Place) -> crate::Error {
        let error = place.error(format_args!("there is no function {name}"));
        let aggregates = AGGREGATES.iter().filter_map(|usage| usage.split('(').next());
        let known = functions::all().map(|it| it.name().trim_start_matches('$')).chain(aggregates);
        match ELSEWHERE.iter().find(|(other, _)| *other == name) {
            Some((_, ours)) => error.help(format_args!("write {ours}")),
            None if crate::reference::lacks(name) => {
                place.unsupported(format_args!("Flink's function {name}"))
            }
            None => error.suggest(
                name,
                known.chain(self.binder.catalog.functions.keys().map(String::as_str)),
            ),
        }
    }
}

impl Binder<'_> {
    /// Casts the arguments of a user's function to its parameters.
    pub(super) fn user_arguments(
        &self,
        name: &str,
        args: Vec<Typed>,
        parameters: &[Type],
        place: &Place,
    ) -> Result<Vec<Typed>> {
        if args.len() != parameters.len()
            || args.iter().zip(parameters).any(|(arg, ty)| !assignable(&arg.ty, ty))
        {
            let usage = Vec::from_iter(parameters.iter().map(Type::to_string)).join(", ");
            return Err(Call::new(name, args, self.context, place)
                .mismatch()
                .help(format_args!("it takes ({usage})")));
        }
        args.into_iter().zip(parameters).map(|(arg, ty)| self.cast(arg, ty, place)).collect()
    }

    pub(super) fn user_call(
        &self,
        name: &str,
        args: Vec<Typed>,
        (parameters, result): (&[Type], &Type),
        body: &ScalarBody,
        place: &Place,
    ) -> Result<Typed> {
        let (args, body) = (self.user_arguments(name, args, parameters, place)?, body.clone());
        Call::new(name, args, self.context, place).lenient(result.clone(), move |args| body(args))
    }
}
