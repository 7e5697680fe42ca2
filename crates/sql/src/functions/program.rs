//! Compiles expressions, and evaluates them on chunks.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and_kleene, or_kleene, prep_null_mask_filter};
use arrow::datatypes::{DataType, Float64Type, Schema, SchemaRef};
use chainring_chain::{BoxError, Fallible, Permanent};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, DataFusionError};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::{ColumnarValue, Expr, Operator};
use datafusion_physical_expr::expressions::BinaryExpr;
use datafusion_physical_expr::{PhysicalExpr, ScalarFunctionExpr, create_physical_expr};

use super::eager_case::EagerCase;
use crate::Result;
use crate::data::{Chunk, Column, Value};

pub(super) type Compiled = Arc<dyn PhysicalExpr>;

/// Some expressions over the same columns.
#[derive(Clone, Debug)]
pub struct Program {
    schema: SchemaRef,
    exprs: Vec<Compiled>,
}

impl Program {
    pub fn compile<'a>(
        exprs: impl IntoIterator<Item = &'a Expr>,
        input: &DFSchema,
    ) -> Result<Self> {
        // Operators fill in NULLs without regard to what DataFusion has inferred.
        let nullable =
            input.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(Vec::from_iter(nullable)));
        let compile = |expr| {
            let compiled =
                create_physical_expr(expr, input, &ExecutionProps::new(), &Default::default())?;
            Ok(compiled.transform_up(|expr| as_in_java(expr, &schema))?.data)
        };
        Ok(Self { exprs: exprs.into_iter().map(compile).collect::<Result<_>>()?, schema })
    }

    /// A column for each expression.
    pub fn evaluate(&self, chunk: &Chunk) -> Fallible<Vec<ArrayRef>> {
        let batch = chunk.record_batch(&self.schema).map_err(|_| {
            Permanent::new("the rows that were restored have other columns than the query now has")
        })?;
        let column = |expr: &Compiled| expr.evaluate(&batch)?.into_array(chunk.rows());
        self.exprs.iter().map(column).collect::<Result<_, _>>().map_err(failure)
    }
}

fn failure(error: DataFusionError) -> BoxError {
    match error {
        DataFusionError::External(error) => error,
        DataFusionError::Context(_, error) => failure(*error),
        other => Permanent::new(format!("an expression has failed: {}", other.message())).into(),
    }
}

/// Where a condition is `TRUE`, with no nulls.
pub fn filter_mask(condition: &dyn Array) -> BooleanArray {
    match condition.as_boolean_opt() {
        Some(mask) if mask.null_count() == 0 => mask.clone(),
        Some(mask) => prep_null_mask_filter(mask),
        None => vec![false; condition.len()].into(),
    }
}

/// The value of an expression that refers to no column, unless it fails or is not deterministic.
pub fn constant(expr: &Expr) -> Option<Value<'static>> {
    if expr.any_column_refs() || expr.is_volatile() {
        return None;
    }
    let program = Program::compile([expr], &DFSchema::empty()).ok()?;
    let columns = program.evaluate(&Chunk::new(Vec::new(), 1)).ok()?;
    Some(Column::new(&columns[0]).get(0).into_owned())
}

/// Replaces the operators that DataFusion evaluates otherwise than Flink, or slowly.
fn as_in_java(expr: Compiled, schema: &Schema) -> datafusion_common::Result<Transformed<Compiled>> {
    if let Some(case) = expr.downcast_ref().and_then(|case| EagerCase::of(case, schema)) {
        return Ok(Transformed::yes(Arc::new(case)));
    }
    let Some(binary) = expr.downcast_ref::<BinaryExpr>() else { return Ok(Transformed::no(expr)) };
    let (left, op, right) = (binary.left().clone(), *binary.op(), binary.right().clone());
    let differs = match op {
        Operator::And | Operator::Or => right.exists(|it| Ok(it.is::<ScalarFunctionExpr>()))?,
        Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => false,
        _ => left.data_type(schema)?.is_floating(),
    };
    Ok(if differs {
        Transformed::yes(Arc::new(JavaOperator { left, op, right }))
    } else {
        Transformed::no(expr)
    })
}

/// `AND` and `OR` leave their right side alone for the rows that the left decides, so that one can
/// guard the other from failing. A comparison of floats finds NaN equal to nothing.
#[derive(Debug, Eq)]
struct JavaOperator {
    left: Compiled,
    op: Operator,
    right: Compiled,
}

impl JavaOperator {
    fn short_circuit(
        &self,
        left: &BooleanArray,
        batch: &RecordBatch,
    ) -> datafusion_common::Result<BooleanArray> {
        let is_and = self.op == Operator::And;
        let open = if is_and { left.values().clone() } else { !left.values() };
        let open = left.nulls().map_or(open.clone(), |nulls| &open | &!nulls.inner());
        if open.count_set_bits() == 0 {
            return Ok(left.clone());
        }
        let right = self.right.evaluate_selection(batch, &open.into())?.into_array(left.len())?;
        let right = arrow::compute::cast(&right, &DataType::Boolean)?;
        Ok(if is_and { and_kleene } else { or_kleene }(left, right.as_boolean())?)
    }

    fn compare(
        &self,
        left: &dyn Array,
        batch: &RecordBatch,
    ) -> datafusion_common::Result<BooleanArray> {
        let right = self.right.evaluate(batch)?.into_array(left.len())?;
        let [left, right] = [left, &right].map(|it| arrow::compute::cast(it, &DataType::Float64));
        let holds = match self.op {
            Operator::Eq => f64::eq,
            Operator::NotEq => f64::ne,
            Operator::Lt => f64::lt,
            Operator::LtEq => f64::le,
            Operator::Gt => f64::gt,
            _ => f64::ge,
        };
        let (left, right) = (left?, right?);
        let [left, right] = [&left, &right].map(|it| it.as_primitive::<Float64Type>());
        Ok(BooleanArray::from_binary(left, right, |a, b| holds(&a, &b)))
    }
}

impl PhysicalExpr for JavaOperator {
    fn data_type(&self, _: &Schema) -> datafusion_common::Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> datafusion_common::Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> datafusion_common::Result<ColumnarValue> {
        let left = self.left.evaluate(batch)?.into_array(batch.num_rows())?;
        let result = match left.as_boolean_opt() {
            Some(left) => self.short_circuit(left, batch)?,
            None => self.compare(&left, batch)?,
        };
        Ok(ColumnarValue::Array(Arc::new(result)))
    }

    fn children(&self) -> Vec<&Compiled> {
        vec![&self.left, &self.right]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Compiled>,
    ) -> datafusion_common::Result<Compiled> {
        Ok(Arc::new(Self { left: children[0].clone(), op: self.op, right: children[1].clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for JavaOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({} {} {})", self.left, self.op, self.right)
    }
}

// These two cannot be derived for a trait object in an `Arc`.
impl PartialEq for JavaOperator {
    fn eq(&self, other: &Self) -> bool {
        self.op == other.op && self.children() == other.children()
    }
}

impl Hash for JavaOperator {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.op, self.children()).hash(hasher);
    }
}
