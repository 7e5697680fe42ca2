//! A bound function, as DataFusion calls it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use chainring_chain::Permanent;
use datafusion_common::{DataFusionError, ScalarValue};
use datafusion_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::data::time::Zone;
use crate::data::{Column, ColumnBuilder, Fault, RowGroups, Type, Value, text};
use crate::error::{Place, shortened};

/// Gives the result for one row's arguments.
pub trait RowFunction:
    for<'a> Fn(&'a [Value<'a>]) -> Result<Value<'a>, Fault> + Send + Sync + 'static
{
}

impl<F> RowFunction for F where
    F: for<'a> Fn(&'a [Value<'a>]) -> Result<Value<'a>, Fault> + Send + Sync + 'static
{
}

type ColumnFunction = dyn Fn(&ScalarFunctionArgs) -> Option<ArrayRef> + Send + Sync;

/// A function for arguments of known types.
///
/// Its function of a row defines it. A function of whole columns may stand in for that, and gives
/// up where it cannot, so that the row at fault is found and named.
pub struct Kernel {
    identity: Identity,
    signature: Signature,
    place: Place,
    is_strict: bool,
    is_costly: bool,
    row: Arc<dyn RowFunction>,
    columns: Option<Box<ColumnFunction>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    name: String,
    args: Vec<Type>,
    result: Type,
    zone: Option<String>,
}

impl Kernel {
    pub(super) fn new(
        name: &str,
        (args, result): (Vec<Type>, Type),
        zone: Option<&str>,
        place: &Place,
        row: Arc<dyn RowFunction>,
    ) -> Self {
        Self {
            identity: Identity {
                name: name.to_owned(),
                args,
                result,
                zone: zone.map(str::to_owned),
            },
            signature: Signature::user_defined(Volatility::Immutable),
            place: place.clone(),
            is_strict: false,
            is_costly: false,
            row,
            columns: None,
        }
    }

    /// The kernel that an expression calls, and its arguments.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    pub fn result(&self) -> &Type {
        &self.identity.result
    }

    /// Whether it takes one exact number to a type that holds all of them.
    pub fn widens(&self) -> bool {
        let Identity { args, result, .. } = &self.identity;
        matches!(&args[..], [from] if from.digits().is_some() && result.digits().is_some()
            && super::common_type([from, result]).as_ref() == Some(result))
    }

    /// The time zone that its results depend on.
    pub fn zone(&self) -> Option<&str> {
        self.identity.zone.as_deref()
    }

    pub fn is_volatile(&self) -> bool {
        self.signature.volatility == Volatility::Volatile
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Makes it `NULL` wherever an argument is.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Has it called only once for each text in a batch, if that is all that varies.
    pub fn costly(self) -> Self {
        Self { is_costly: true, ..self }
    }

    pub fn volatile(self) -> Self {
        Self { signature: Signature::user_defined(Volatility::Volatile), ..self }
    }

    /// Gives it a function of whole columns.
    pub fn vectorised(
        self,
        columns: impl Fn(&ScalarFunctionArgs) -> Option<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self { columns: Some(Box::new(columns)), ..self }
    }

    /// Has one of DataFusion's functions work on whole columns.
    pub fn delegating(self, function: Arc<ScalarUDF>) -> Self {
        self.vectorised(move |args| {
            let literals = vec![None; args.args.len()];
            let types =
                ReturnFieldArgs { arg_fields: &args.arg_fields, scalar_arguments: &literals };
            let its_type = function.return_field_from_args(types).ok()?.data_type().clone();
            let return_field = Arc::new(Field::new("", its_type, true));
            let result =
                function.invoke_with_args(ScalarFunctionArgs { return_field, ..args.clone() });
            arrow::compute::cast(
                &result.ok()?.into_array(args.number_rows).ok()?,
                args.return_type(),
            )
            .ok()
        })
    }

    fn by_rows(&self, args: &ScalarFunctionArgs) -> datafusion_common::Result<ArrayRef> {
        let column = |arg: &ColumnarValue| match arg {
            ColumnarValue::Array(array) => Ok(Column::new(array)),
            ColumnarValue::Scalar(scalar) => scalar.to_array().map(|array| Column::new(&array)),
        };
        let columns = args.args.iter().map(column).collect::<Result<Vec<_>, _>>()?;
        let varies = |index: &usize| matches!(args.args[*index], ColumnarValue::Array(_));
        let varying = Vec::from_iter((0..columns.len()).filter(varies));
        let mut values = Vec::from_iter(columns.iter().map(|column| column.get(0)));
        let mut results = ColumnBuilder::new(args.return_type(), args.number_rows);
        for row in 0..args.number_rows {
            varying.iter().for_each(|index| values[*index] = columns[*index].get(row));
            if self.is_strict && values.iter().any(Value::is_null) {
                results.push(&Value::Null);
                continue;
            }
            match (self.row)(&values) {
                Ok(result) => results.push(&result),
                Err(fault) => {
                    return Err(DataFusionError::External(self.failure(&fault, &values).into()));
                }
            }
        }
        Ok(results.finish())
    }

    fn by_distinct_rows(&self, args: &ScalarFunctionArgs) -> datafusion_common::Result<ArrayRef> {
        let is_constant = |arg: &ColumnarValue| matches!(arg, ColumnarValue::Scalar(_));
        let texts = match &args.args[..] {
            [ColumnarValue::Array(first), rest @ ..]
                if self.is_costly && rest.iter().all(is_constant) =>
            {
                first.as_string_view_opt()
            }
            _ => None,
        };
        let Some(texts) = texts else { return self.by_rows(args) };
        let RowGroups { groups, firsts } = RowGroups::of([&Column::new(texts)], texts.len());
        let mut distinct = ScalarFunctionArgs { number_rows: firsts.len(), ..args.clone() };
        distinct.args[0] = ColumnarValue::Array(take(texts, &UInt32Array::from(firsts), None)?);
        Ok(take(&self.by_rows(&distinct)?, &UInt32Array::from(groups), None)?)
    }

    #[cold]
    fn failure(&self, fault: &Fault, values: &[Value<'_>]) -> Permanent {
        let show = |(value, ty): (&Value<'_>, &Type)| {
            let mut shown = String::new();
            text::print(value, ty, &Zone::utc(), &mut shown);
            let quote = if let Value::Text(_) = value { "'" } else { "" };
            format!("{quote}{}{quote}", shortened(&shown, 60))
        };
        let values = Vec::from_iter(values.iter().zip(&self.identity.args).map(show));
        self.place.failure(&format!("for {}", values.join(" and ")), fault, self.result())
    }
}

impl Place {
    /// The error of a job whose expression here has no result of type `ty`.
    pub(crate) fn failure(&self, values: &str, fault: &Fault, ty: &Type) -> Permanent {
        let why = match fault {
            Fault::Invalid(why) => why.clone(),
            Fault::Overflow => format!(
                "the result overflows {ty}. Cast to a wider type, or set `chainring.sql.overflow` to \
                 `flink`, which wraps integers and makes decimals NULL"
            ),
        };
        Permanent::new(format!("{self}: `{}` fails {values}: {why}", self.excerpt()))
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.identity.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion_common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.result().arrow())
    }

    fn is_strict(&self) -> bool {
        self.is_strict
    }

    fn invoke_with_args(
        &self,
        mut args: ScalarFunctionArgs,
    ) -> datafusion_common::Result<ColumnarValue> {
        if args.number_rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(args.return_type())));
        }
        let is_constant = !self.is_volatile()
            && args.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        args.number_rows = if is_constant { 1 } else { args.number_rows };
        let result = match self.columns.as_ref().and_then(|columns| columns(&args)) {
            Some(result) if result.len() == args.number_rows => result,
            _ => self.by_distinct_rows(&args)?,
        };
        Ok(match is_constant {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
            false => ColumnarValue::Array(result),
        })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity.hash(hasher);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity.fmt(f)
    }
}
