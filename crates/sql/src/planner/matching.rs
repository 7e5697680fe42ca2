//! `MATCH_RECOGNIZE`.

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Expr, ScalarUDFImpl};

use super::graph::Stateful;
use super::rank::{order_from, order_of, order_text};
use super::stream::{ColumnInfo, Stream, at, digest, meaning_of, place_in, schema_of};
use super::{Planner, position};
use crate::Result;
use crate::functions::Program;
use crate::logical::{MatchClause, Navigation, Node};
use crate::operators::aggregate::Aggregation;
use crate::operators::pattern::{Condition, Formula, MatchRecognize, Reading, Selection, Skip};

/// Replaces each column, which is a navigation, by what `with` gives for it.
fn resolved<'c>(
    expr: &Expr,
    clause: &'c MatchClause,
    mut with: impl FnMut(&'c Navigation) -> Expr,
) -> Result<Expr> {
    let replace = |expr: Expr| {
        let navigation = expr
            .try_as_col()
            .and_then(|column| clause.navigations.iter().find(|it| it.field.name == column.name));
        Ok(navigation
            .map_or(Transformed::no(expr), |navigation| Transformed::yes(with(navigation))))
    };
    Ok(expr.clone().transform_up(replace)?.data)
}

/// Builds the operator's formulas, and gathers the payload that they read.
struct Formulas<'a> {
    node: &'a Node,
    clause: &'a MatchClause,
    input: &'a Stream,
    payload: Vec<Expr>,
    /// What all that was built means.
    meanings: Vec<u64>,
}

impl Formulas<'_> {
    fn in_payload(&mut self, expr: Expr) -> usize {
        self.payload.iter().position(|known| *known == expr).unwrap_or_else(|| {
            self.payload.push(expr);
            self.payload.len() - 1
        })
    }

    /// One that looks only at the row at hand and cannot fail is computed for whole batches beforehand.
    fn condition(&mut self, step: usize, expr: &Expr) -> Result<Condition> {
        let mut is_simple =
            place_in(expr, |kernel| kernel.name() != "CAST" || !kernel.widens()).is_none();
        let on_row = resolved(expr, self.clause, |navigation| {
            is_simple &= navigation.selection == Selection::Last(0)
                && navigation.step.is_none_or(|its| its == step);
            navigation
                .args
                .first()
                .map_or(Expr::default(), |arg| at(position(&self.node.inputs[0], arg)))
        })?;
        if !is_simple {
            return self.formula(std::slice::from_ref(expr)).map(Condition::Formula);
        }
        self.meanings.push(meaning_of(&on_row, &self.input.columns));
        Ok(Condition::Column(self.in_payload(on_row)))
    }

    fn formula(&mut self, exprs: &[Expr]) -> Result<Formula> {
        let mut used = Vec::<&Navigation>::new();
        let mut place = |navigation| {
            at(used.iter().position(|known| *known == navigation).unwrap_or_else(|| {
                used.push(navigation);
                used.len() - 1
            }))
        };
        let exprs = exprs
            .iter()
            .map(|expr| resolved(expr, self.clause, &mut place))
            .collect::<Result<Vec<_>>>()?;
        let (mut inputs, mut columns) = (Vec::new(), Vec::new());
        for Navigation { field, step, selection, args } in used {
            let args = Vec::from_iter(
                args.iter().map(|arg| self.in_payload(at(position(&self.node.inputs[0], arg)))),
            );
            let names = Vec::from_iter(args.iter().map(usize::to_string));
            let (reading, text) = match selection {
                Selection::First(offset) => {
                    (Reading::First(*offset, args[0]), format!("FIRST({}, {offset})", names[0]))
                }
                Selection::Last(offset) => {
                    (Reading::Last(*offset, args[0]), format!("LAST({}, {offset})", names[0]))
                }
                Selection::Aggregate(it) => (
                    Reading::Aggregate(Aggregation::new([(it.clone(), args)], false)),
                    it.render(&names),
                ),
            };
            inputs.push((*step, reading));
            columns.push(ColumnInfo {
                meaning: digest(format!("{step:?} {text}")),
                ..ColumnInfo::of(field)
            });
        }
        self.meanings.extend(exprs.iter().map(|expr| meaning_of(expr, &columns)));
        let types = Vec::from_iter(columns.into_iter().map(|column| column.ty));
        Ok(Formula { inputs, program: Program::compile(&exprs, &schema_of(types.clone()))?, types })
    }
}

impl Planner<'_> {
    pub(super) fn match_recognize(&mut self, node: &Node, clause: &MatchClause) -> Result<Stream> {
        let (input, order) =
            (self.plan(&node.inputs[0])?, order_of(&clause.order, &node.inputs[0]));
        let keys =
            Vec::from_iter(clause.partition.iter().map(|name| position(&node.inputs[0], name)));
        let mut formulas =
            Formulas { node, clause, input: &input, payload: Vec::new(), meanings: Vec::new() };
        let conditions = clause
            .conditions
            .iter()
            .enumerate()
            .map(|(step, it)| formulas.condition(step, it))
            .collect::<Result<_>>()?;
        let measures = formulas.formula(&clause.measures)?;
        let (Formulas { payload, meanings, .. }, pattern, width) =
            (formulas, clause.pattern.clone(), input.columns.len());

        let steps =
            Vec::from_iter(pattern.steps.iter().map(|step| (step.min, step.max, step.is_greedy)));
        let skip = match pattern.skip {
            Skip::Nothing => "none".to_owned(),
            Skip::ToNext => "next".to_owned(),
            Skip::PastLast => "past".to_owned(),
            Skip::ToFirst(step) => format!("first {step}"),
            Skip::ToLast(step) => format!("last {step}"),
        };
        let by = order_text(&order_from(0, &order), |column| column.to_string());
        let parameters = format!("{by} {steps:?} {:?} {skip} {meanings:x?}", pattern.within);
        let computed = Vec::from_iter(width..width + payload.len());
        let input = input.project((0..width).map(at).chain(payload).collect())?;
        let (input, order) = input.for_time_order((&keys, &order), &computed, "MATCH_RECOGNIZE")?;
        let mut output = Vec::from_iter(node.added.iter().map(ColumnInfo::of));
        clause
            .time_measures
            .iter()
            .for_each(|index| output[keys.len() + index].clock = Some(order.time.clock()));
        let measured = output.split_off(keys.len());
        let operator = Stateful {
            parameters,
            clock: Some(order.time.clock()),
            is_windowed: pattern.within.is_some(),
            ..Stateful::new("Match", &node.place, vec![input], keys.len(), [output, measured])
        };
        self.add_stateful(operator, MatchRecognize { order, pattern, conditions, measures })
    }
}
