//! An aggregate function, as DataFusion's plans hold one.

use arrow::datatypes::DataType;
use datafusion_common::{ScalarValue, not_impl_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility};

use crate::operators::aggregate::{Aggregate, Function};

/// It only carries the function through the optimiser. Our operators evaluate it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct AggregateKernel {
    pub aggregate: Aggregate,
    signature: Signature,
}

impl AggregateKernel {
    pub fn call(aggregate: Aggregate, args: Vec<Expr>) -> Expr {
        let signature = Signature::user_defined(Volatility::Immutable);
        AggregateUDF::new_from_impl(Self { aggregate, signature }).call(args)
    }

    /// The kernel that an expression calls, and its arguments.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        match expr {
            Expr::Alias(alias) => Self::of(&alias.expr),
            Expr::AggregateFunction(call) => {
                Some((call.func.inner().downcast_ref()?, &call.params.args))
            }
            _ => None,
        }
    }
}

impl AggregateUDFImpl for AggregateKernel {
    fn name(&self) -> &str {
        self.aggregate.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion_common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.aggregate.result.arrow())
    }

    /// What a correlated subquery gives for a row that has no partner.
    fn default_value(&self, data_type: &DataType) -> datafusion_common::Result<ScalarValue> {
        match self.aggregate.function {
            Function::Count => Ok(ScalarValue::Int64(Some(0))),
            _ => data_type.try_into(),
        }
    }

    fn accumulator(
        &self,
        _: AccumulatorArgs<'_>,
    ) -> datafusion_common::Result<Box<dyn Accumulator>> {
        not_impl_err!("streaming operators evaluate aggregates")
    }
}
