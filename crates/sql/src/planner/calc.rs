//! Gathers filters and projections until an operator needs them done, and then makes one `Calc`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, ExprSchemable, ScalarUDFImpl};

use super::Planner;
use super::common_calls::Steps;
use super::graph::{Producer, Stateless};
use super::stream::{
    ColumnInfo, as_index, at, digest, index_of, place_in, schema_of, show, substitute,
};
use crate::Result;
use crate::functions::{CURRENT_WATERMARK, FIELD, Kernel, Program};
use crate::logical::render;
use crate::operators::{Calc, Stage};

/// One operator's output, and what is yet to be done with it.
#[derive(Clone)]
pub(super) struct Branch {
    pub producer: Producer,
    segments: Vec<Segment>,
}

/// Filters and then projections, all on the same columns.
#[derive(Clone)]
struct Segment {
    input: Vec<ColumnInfo>,
    conditions: Vec<Expr>,
    exprs: Vec<Expr>,
}

/// Whether an expression takes no work: a column, or a field of one.
fn is_free(expr: &Expr) -> bool {
    match Kernel::of(expr) {
        Some((kernel, [row, _])) if kernel.name() == FIELD => is_free(row),
        _ => matches!(expr, Expr::Column(_)),
    }
}

fn is_watermark(expr: &Expr) -> bool {
    Kernel::of(expr).is_some_and(|(kernel, _)| kernel.name() == CURRENT_WATERMARK)
}

impl Branch {
    pub fn new(producer: Producer) -> Self {
        Self { producer, segments: Vec::new() }
    }

    /// The last segment if it `can_take` more, and else a new one on these columns.
    fn segment(
        &mut self,
        columns: &[ColumnInfo],
        can_take: impl FnOnce(&Segment) -> bool,
    ) -> &mut Segment {
        if !self.segments.last().is_some_and(can_take) {
            self.segments.push(Segment {
                input: columns.to_vec(),
                conditions: Vec::new(),
                exprs: (0..columns.len()).map(at).collect(),
            });
        }
        self.segments.last_mut().expect("there is one")
    }

    pub fn filter(&mut self, condition: &Expr, columns: &[ColumnInfo]) {
        let segment = self.segment(columns, |it| {
            condition.column_refs().into_iter().all(|column| is_free(&it.exprs[index_of(column)]))
        });
        segment.conditions.push(substitute(condition, |index| segment.exprs[index].clone()));
    }

    pub fn project(&mut self, exprs: &[Expr], columns: &[ColumnInfo]) {
        // Nothing may be computed twice, nor get deeper.
        let can_take = |segment: &Segment| {
            let uses = |index: usize| {
                exprs.iter().filter(move |expr| {
                    expr.column_refs().into_iter().any(|it| index_of(it) == index)
                })
            };
            let mut computed = (0..columns.len()).filter(|index| !is_free(&segment.exprs[*index]));
            computed.all(|index| {
                uses(index).count() <= 1 && uses(index).all(|expr| as_index(expr).is_some())
            })
        };
        let segment = self.segment(columns, can_take);
        segment.exprs = exprs
            .iter()
            .map(|expr| substitute(expr, |index| segment.exprs[index].clone()))
            .collect();
    }
}

impl Segment {
    fn is_identity(&self) -> bool {
        self.conditions.is_empty()
            && self.exprs.iter().map(as_index).eq((0..self.input.len()).map(Some))
    }

    fn describe(&self) -> Vec<String> {
        let computed = Vec::from_iter(
            self.exprs.iter().filter(|it| !is_free(it)).map(|it| show(it, &self.input)),
        );
        let conditions = self
            .conditions
            .iter()
            .cloned()
            .reduce(Expr::and)
            .map(|it| format!("WHERE {}", show(&it, &self.input)));
        (!computed.is_empty()).then(|| computed.join(", ")).into_iter().chain(conditions).collect()
    }

    /// The free parts are taken out first, so that a filter copies only what is used after it.
    fn compile(&self, stages: &mut Vec<Stage>) -> Result {
        let (mut types, mut leaves) =
            (Vec::from_iter(self.input.iter().map(|it| it.ty.clone())), Vec::<Expr>::new());
        let mut on_leaves = |expr: &Expr, leaves: &mut Vec<Expr>| {
            expr.clone().transform_down(|mut part| {
                if let Some((kernel, _)) = Kernel::of(&part).filter(|_| is_watermark(&part)) {
                    types.push(kernel.result().arrow());
                    stages.push(Stage::Watermark(kernel.result().arrow()));
                    part = at(types.len() - 1);
                } else if !is_free(&part) {
                    return Ok(Transformed::no(part));
                }
                let index = leaves.iter().position(|leaf| *leaf == part).unwrap_or(leaves.len());
                leaves.extend((index == leaves.len()).then_some(part));
                Ok(Transformed::new(at(index), true, TreeNodeRecursion::Jump))
            })
        };
        let exprs = self
            .exprs
            .iter()
            .map(|expr| Ok(on_leaves(expr, &mut leaves)?.data))
            .collect::<Result<Vec<_>>>()?;
        let kept = leaves.len();
        let conditions = self
            .conditions
            .iter()
            .map(|it| Ok(on_leaves(it, &mut leaves)?.data))
            .collect::<Result<Vec<_>>>()?;
        let input = schema_of(types);
        let types = leaves
            .iter()
            .map(|leaf| leaf.get_type(&input))
            .collect::<Result<Vec<DataType>, _>>()?;
        stages.push(Stage::Project(Program::compile(&leaves, &input)?));
        Steps { types, kept, conditions, exprs }.compile(stages)
    }
}

/// A tree of the least depth.
pub(super) fn conjunction(conditions: &[Expr]) -> Option<Expr> {
    let (left, right) = conditions.split_at(conditions.len() / 2);
    if left.is_empty() {
        right.first().cloned()
    } else {
        Some(conjunction(left)?.and(conjunction(right)?))
    }
}

impl Planner<'_> {
    /// The operator whose output is this branch of a stream with these columns.
    pub(super) fn calc(
        &mut self,
        branch: &Branch,
        columns: &[ColumnInfo],
        key: Option<&Vec<usize>>,
    ) -> Result<Producer> {
        let segments =
            Vec::from_iter(branch.segments.iter().filter(|segment| !segment.is_identity()));
        if segments.is_empty() {
            return Ok(branch.producer.clone());
        }
        let mut stages = Vec::new();
        segments.iter().try_for_each(|segment| segment.compile(&mut stages))?;
        let exact = |exprs: &[Expr]| {
            Vec::from_iter(exprs.iter().map(|it| render(it, &|column| column.name.clone(), true)))
                .join(", ")
        };
        let mut steps = String::from_iter(
            segments.iter().map(|it| format!("({}) ({})", exact(&it.conditions), exact(&it.exprs))),
        );
        // Each use of `UUID()` and its like has results of its own, so it is never shared.
        if segments
            .iter()
            .flat_map(|it| it.conditions.iter().chain(&it.exprs))
            .any(Expr::is_volatile)
        {
            steps += &self.graph.size().to_string();
        }
        let mut described = Vec::from_iter(segments.iter().flat_map(|segment| segment.describe()));
        if described.is_empty() {
            described.push(Vec::from_iter(columns.iter().map(|column| &*column.label)).join(", "));
        }
        let mut exprs = segments
            .iter()
            .flat_map(|it| it.conditions.iter().chain(&it.exprs))
            .filter(|it| !is_free(it));
        let place = exprs
            .find_map(|expr| place_in(expr, |_| true))
            .unwrap_or(branch.producer.place.clone());
        let stages: Arc<[Stage]> = stages.into();
        let calc =
            Stateless { kind: "Calc", place, sql: described.join(" "), meaning: digest(steps) };
        let route = key.cloned().unwrap_or((0..columns.len()).collect());
        Ok(self.add_stateless(calc, vec![branch.producer.clone()], route, move |_| {
            Ok(Box::new(Calc::new(stages.clone())))
        }))
    }
}
