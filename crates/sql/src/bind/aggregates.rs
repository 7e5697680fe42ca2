//! Calls of aggregate functions.

use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, NullTreatment,
};

use super::calls::positional;
use super::expr::{Clause, Exprs, null, text};
use crate::Result;
use crate::catalog::UserFunction;
use crate::data::decimal::MAX_PRECISION;
use crate::data::{Field, Type};
use crate::error::Place;
use crate::functions::{Call, Typed, is_json_constructor, mean_type};
use crate::operators::aggregate::{Aggregate, Function, User};

/// As the reference shows them.
pub const AGGREGATES: &[&str] = &[
    "COUNT([values ANY...])",
    "SUM(n NUMBER)",
    "AVG(n NUMBER)",
    "MIN(value ANY)",
    "MAX(value ANY)",
    "VAR_POP(n NUMBER)",
    "VAR_SAMP(n NUMBER)",
    "VARIANCE(n NUMBER)",
    "STDDEV_POP(n NUMBER)",
    "STDDEV_SAMP(n NUMBER)",
    "STDDEV(n NUMBER)",
    "PERCENTILE(n NUMBER, fraction ANY[, frequency INTEGER])",
    "FIRST_VALUE(value ANY)",
    "LAST_VALUE(value ANY)",
    "LISTAGG(s STRING[, separator STRING])",
    "ARRAY_AGG(value ANY)",
    "COLLECT(value ANY)",
    "JSON_ARRAYAGG(on_null STRING, value ANY)",
    "JSON_OBJECTAGG(on_null STRING, key STRING, value ANY)",
    "LAG(value ANY[, offset INTEGER[, default ANY]])",
    "ROW_NUMBER()",
    "RANK()",
    "DENSE_RANK()",
];

fn usage_of(name: &str) -> Option<&'static str> {
    AGGREGATES.iter().copied().find(|usage| usage.split('(').next() == Some(name))
}

pub(super) fn is_aggregate(name: &str) -> bool {
    usage_of(name).is_some()
}

/// A call with its arguments, the last of which may be its filter.
#[derive(Clone, PartialEq)]
pub(super) struct AggregateCall {
    pub aggregate: Aggregate,
    pub args: Vec<Typed>,
}

impl Exprs<'_, '_> {
    /// One without `OVER`.
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        function: &ast::Function,
        place: &Place,
    ) -> Result<Typed> {
        if ["LAG", "ROW_NUMBER", "RANK", "DENSE_RANK"].contains(&name) {
            return Err(place.error(format_args!("{name} needs an OVER clause")));
        }
        let clause = match &self.clause {
            Clause::Plain(clause) => *clause,
            Clause::Match(_) => return self.pattern_aggregate(name, function, place),
            Clause::Select(_) => {
                let outer = (
                    std::mem::replace(&mut self.clause, Clause::Plain("an aggregate")),
                    std::mem::take(&mut self.aliases),
                );
                let mentions = std::mem::take(&mut self.mentions);
                let call = self.aggregate_call(name, function, place);
                ((self.clause, self.aliases), self.mentions) = (outer, mentions);
                return Ok(Typed::of(&self.collect_aggregate(call?, place)));
            }
        };
        let error = place.error(format_args!("an aggregate cannot stand in {clause}"));
        Err(if clause == "WHERE" { error.help("filter groups with HAVING") } else { error })
    }

    fn collect_aggregate(&mut self, call: AggregateCall, place: &Place) -> Field {
        let Clause::Select(collected) = &mut self.clause else { unreachable!("it was checked") };
        if let Some((_, field)) = collected.aggregates.iter().find(|(known, _)| *known == call) {
            return field.clone();
        }
        let field = self.binder.fresh("", call.aggregate.result.clone(), place);
        collected.aggregates.push((call, field.clone()));
        field
    }

    pub(super) fn aggregate_call(
        &mut self,
        name: &str,
        function: &ast::Function,
        place: &Place,
    ) -> Result<AggregateCall> {
        let FunctionArguments::List(list) = &function.args else {
            return Err(place.error(format_args!("{name} needs arguments")));
        };
        let nulls = match (&list.clauses[..], &function.within_group[..]) {
            ([], []) => function.null_treatment,
            ([FunctionArgumentClause::IgnoreOrRespectNulls(nulls)], []) => Some(*nulls),
            _ => return Err(place.unsupported("an order or limit within an aggregate")),
        };
        let args = match (&list.args[..], positional(&function.args)) {
            ([FunctionArg::Unnamed(FunctionArgExpr::Wildcard)], _) if name == "COUNT" => Vec::new(),
            (_, Some(args)) => self.all(args)?,
            _ => return Err(place.error(format_args!("{name} takes only plain arguments"))),
        };
        let call = Call::new(name, args, self.binder.context, place);
        let (kind, mut args, result) =
            match (self.binder.catalog.functions.get(name), usage_of(name)) {
                (Some(UserFunction::Aggregate(parameters, result, function)), _) => {
                    let kind =
                        Function::User(User { name: name.to_owned(), function: function.clone() });
                    (
                        kind,
                        self.binder.user_arguments(name, call.args, parameters, place)?,
                        result.clone(),
                    )
                }
                (_, Some(usage)) => built_in(call.check(usage)?, nulls)?,
                _ => return Err(place.unsupported(format_args!("{name} with OVER"))),
            };
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct)
            && !matches!(kind, Function::Min | Function::Max);
        let aggregate = Aggregate {
            function: kind,
            args: args.iter().map(|arg| arg.ty.clone()).collect(),
            result,
            is_distinct,
            is_filtered: function.filter.is_some(),
            overflow: self.binder.context.overflow,
            place: place.clone(),
        };
        args.extend(function.filter.as_ref().map(|filter| self.condition(filter)).transpose()?);
        Ok(AggregateCall { aggregate, args })
    }
}

/// The function, the arguments that it gets, and its type.
fn built_in(
    mut call: Call<'_>,
    nulls: Option<NullTreatment>,
) -> Result<(Function, Vec<Typed>, Type)> {
    let first = call.args.first().map_or(Type::Null, |arg| arg.ty.clone());
    let ignores_nulls = nulls.map(|nulls| nulls == NullTreatment::IgnoreNulls);
    if call.name != "ARRAY_AGG" && ignores_nulls == Some(call.name == "LAG") {
        return Err(call.place.unsupported(format_args!(
            "{} with {}",
            call.name,
            nulls.unwrap_or(NullTreatment::IgnoreNulls)
        )));
    }
    let (function, result) = match (call.name, &first) {
        ("COUNT", _) => (Function::Count, Type::BigInt),
        ("RANK", _) => (Function::Rank { is_dense: false }, Type::BigInt),
        ("DENSE_RANK", _) => (Function::Rank { is_dense: true }, Type::BigInt),
        ("ROW_NUMBER", _) => (Function::RowNumber, Type::BigInt),
        ("SUM", Type::Decimal(_, scale)) => (Function::Sum, Type::Decimal(MAX_PRECISION, *scale)),
        ("SUM", _) => (Function::Sum, first),
        ("AVG", _) => (Function::Avg, mean_type(&first)),
        ("MIN" | "MAX", _) if first.is_nested() => return Err(call.mismatch()),
        ("MIN", _) => (Function::Min, first),
        ("MAX", _) => (Function::Max, first),
        ("VAR_POP" | "VAR_SAMP" | "VARIANCE", _) => {
            (Function::Variance { of_sample: call.name != "VAR_POP" }, mean_type(&first))
        }
        ("STDDEV_POP" | "STDDEV_SAMP" | "STDDEV", _) => {
            (Function::Deviation { of_sample: call.name != "STDDEV_POP" }, mean_type(&first))
        }
        ("PERCENTILE", _) => {
            let ty =
                if let Type::Array(_) = call.ty(1) { Type::Double.array() } else { Type::Double };
            call.coerce(1, &ty).and_then(|()| call.literal(1))?;
            (Function::Percentile, ty)
        }
        ("FIRST_VALUE", _) => (Function::FirstValue, first),
        ("LAST_VALUE", _) => (Function::LastValue, first),
        ("LISTAGG", _) => {
            call.args.resize(2, text(","));
            (Function::ListAgg, Type::STRING)
        }
        ("ARRAY_AGG", _) => {
            (Function::ArrayAgg { keeps_nulls: ignores_nulls != Some(true) }, first.array())
        }
        ("COLLECT", _) => (Function::Collect, Type::Multiset(first.into())),
        ("LAG", _) => {
            let offset = if call.args.len() > 1 { call.literal(1)?.int() } else { 1 };
            let offset = offset
                .try_into()
                .map_err(|_| call.place.error("the offset of LAG cannot be negative"))?;
            call.args = vec![
                call.args[0].clone(),
                call.cast(call.args.get(2).cloned().unwrap_or(null()), &first)?,
            ];
            (Function::Lag { offset }, first)
        }
        _ => {
            let (keeps_nulls, last) = (call.literal(0)?.text() == "NULL", call.args.len() - 1);
            if !is_json_constructor(&call.args[last].expr) {
                call.args[last] = call.other("JSON_STRING", [call.args[last].clone()])?;
            }
            call.args.remove(0);
            (
                if last == 1 {
                    Function::JsonArray { keeps_nulls }
                } else {
                    Function::JsonObject { keeps_nulls }
                },
                Type::STRING,
            )
        }
    };
    Ok((function, call.args, result))
}
