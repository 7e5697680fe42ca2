//! Common subexpression elimination: compiles filters and the projections after them, so that a
//! call which both make is made once.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{Expr, ExprSchemable};

use super::calc::conjunction;
use super::stream::{as_index, at, schema_of};
use crate::Result;
use crate::functions::{Kernel, Program};
use crate::operators::Stage;

/// Each round copies all rows that are left, and reads all expressions.
const MOST_ROUNDS: usize = 4;

/// What is left to do with some columns.
pub(super) struct Steps {
    pub types: Vec<DataType>,
    /// How many of the first columns the projections use.
    pub kept: usize,
    /// Each is only for the rows that meet those before it.
    pub conditions: Vec<Expr>,
    pub exprs: Vec<Expr>,
}

impl Steps {
    pub fn compile(mut self, stages: &mut Vec<Stage>) -> Result {
        self.conditions = self.conditions.into_iter().flat_map(split_conjunction_owned).collect();
        for _ in 0..MOST_ROUNDS {
            let Some((index, calls)) = self.first_repeated_calls() else { break };
            self.filter(index, self.types.len(), stages)?;
            self.make_columns(&calls, stages)?;
        }
        self.filter(self.conditions.len(), self.kept, stages)?;
        if !self.exprs.iter().map(as_index).eq((0..self.kept).map(Some)) {
            let schema = schema_of(self.types.into_iter().take(self.kept));
            stages.push(Stage::Project(Program::compile(&self.exprs, &schema)?));
        }
        Ok(())
    }

    /// Applies so many of the first conditions, and keeps so many columns.
    fn filter(&mut self, conditions: usize, kept: usize, stages: &mut Vec<Stage>) -> Result {
        if let Some(condition) = conjunction(self.conditions.drain(..conditions).as_slice()) {
            let program = Program::compile([&condition], &schema_of(self.types.clone()))?;
            stages.push(Stage::Filter(program, kept));
        }
        Ok(())
    }

    /// The first condition that makes calls which come again, and those calls.
    fn first_repeated_calls(&self) -> Option<(usize, Vec<Expr>)> {
        let mut counts = HashMap::<&Expr, usize>::new();
        for expr in self.conditions.iter().chain(&self.exprs) {
            _ = expr.apply(|part| {
                Kernel::of(part).inspect(|_| *counts.entry(part).or_default() += 1);
                Ok(TreeNodeRecursion::Continue)
            });
        }
        let is_repeated =
            |call: &Expr| counts[call] > 1 && call.any_column_refs() && !call.is_volatile();
        let calls = self.conditions.iter().map(|it| unconditional_calls(it, is_repeated));
        calls.enumerate().find(|(_, calls)| !calls.is_empty())
    }

    /// Puts the results of these calls before the columns.
    fn make_columns(&mut self, calls: &[Expr], stages: &mut Vec<Stage>) -> Result {
        let schema = schema_of(self.types.clone());
        let columns = Vec::from_iter(calls.iter().cloned().chain((0..self.types.len()).map(at)));
        stages.push(Stage::Project(Program::compile(&columns, &schema)?));
        self.types = columns.iter().map(|it| it.get_type(&schema)).collect::<Result<_, _>>()?;
        self.kept += calls.len();
        for expr in self.conditions.iter_mut().chain(&mut self.exprs) {
            let on_columns = std::mem::take(expr).transform_down(|part| {
                Ok(match columns.iter().position(|column| *column == part) {
                    Some(index) => Transformed::new(at(index), true, TreeNodeRecursion::Jump),
                    None => Transformed::no(part),
                })
            });
            *expr = on_columns?.data;
        }
        Ok(())
    }
}

/// The wanted calls that a condition makes for every row. Making them ahead can fail for no row that
/// would not have failed.
fn unconditional_calls(condition: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    let (mut calls, mut pending) = (Vec::new(), vec![condition]);
    while let Some(expr) = pending.pop() {
        match (expr, Kernel::of(expr)) {
            _ if calls.contains(expr) => {}
            (_, Some(_)) if is_wanted(expr) => calls.push(expr.clone()),
            (_, Some((_, args))) => pending.extend(args),
            (Expr::BinaryExpr(it), _) if it.op.is_logic_operator() => pending.push(&it.left),
            (Expr::BinaryExpr(it), _) => pending.extend([&*it.left, &*it.right]),
            (Expr::Not(it) | Expr::IsNull(it) | Expr::IsNotNull(it), _) => pending.push(it),
            (Expr::InList(it), _) => pending.push(&it.expr),
            _ => {}
        }
    }
    calls
}
