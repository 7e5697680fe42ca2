//! A `CASE` that only chooses among columns, fields and literals.
//!
//! DataFusion copies each branch's rows out, so that it can fail for no other. These cannot fail.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Schema};
use arrow::record_batch::RecordBatch;
use datafusion_common::Result;
use datafusion_expr::{ColumnarValue, Operator};
use datafusion_physical_expr::expressions::{BinaryExpr, CaseExpr, Column, Literal};
use datafusion_physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::FIELD;
use super::program::Compiled;

/// Each condition with its result, and then the `ELSE`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct EagerCase(Vec<Compiled>);

fn is_harmless(expr: &Compiled) -> bool {
    let is_field = expr.downcast_ref::<ScalarFunctionExpr>().is_some_and(|it| it.name() == FIELD);
    let is_test =
        expr.downcast_ref::<BinaryExpr>().is_some_and(|it| it.op().supports_propagation());
    (is_field || is_test || expr.is::<Column>() || expr.is::<Literal>())
        && expr.children().into_iter().all(is_harmless)
}

impl EagerCase {
    pub fn of(case: &CaseExpr, schema: &Schema) -> Option<Self> {
        let condition = |when: &Compiled| match case.expr() {
            Some(operand) => Arc::new(BinaryExpr::new(operand.clone(), Operator::Eq, when.clone())),
            None => when.clone(),
        };
        let is_number = |expr: &Compiled| expr.data_type(schema).is_ok_and(|ty| ty.is_primitive());
        let branches =
            case.when_then_expr().iter().flat_map(|(when, then)| [condition(when), then.clone()]);
        let parts = Vec::from_iter(branches.chain([case.else_expr()?.clone()]));
        // Each branch is a pass over all rows.
        let fits = parts.len() <= 9 && is_number(&parts[1]) && case.expr().is_none_or(is_number);
        (fits && parts.iter().all(is_harmless)).then_some(Self(parts))
    }
}

impl PhysicalExpr for EagerCase {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.0[1].data_type(schema)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let ty = self.data_type(batch.schema_ref())?;
        let column = |expr: &Compiled| expr.evaluate(batch)?.into_array(batch.num_rows());
        let result = |expr| {
            column(expr)
                .map(|it| if it.data_type().is_null() { new_null_array(&ty, it.len()) } else { it })
        };
        let (branches, otherwise) = self.0.as_chunks();
        let chosen =
            branches.iter().rev().try_fold(result(&otherwise[0])?, |later, [when, then]| {
                Result::<_>::Ok(match column(when)?.as_boolean_opt() {
                    Some(holds) => zip(&super::filter_mask(holds), &result(then)?, &later)?,
                    None => later,
                })
            });
        chosen.map(ColumnarValue::Array)
    }

    fn children(&self) -> Vec<&Compiled> {
        self.0.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Compiled>) -> Result<Compiled> {
        Ok(Arc::new(Self(children)))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for EagerCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CASE {:?}", self.0)
    }
}
