//! The program's own functions.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_sql::{Type, UserAggregate, UserFunction, Value};

use super::{Sql, SqlValue};
use crate::aggregate::Aggregate;
use crate::{Data, Fallible};

/// A closure with up to five parameters, which are the tuple `Args`. Each is a [`SqlValue`].
pub trait Function<Args, R>: Send + Sync + 'static {
    #[doc(hidden)]
    fn call(&self, arguments: Args) -> R;
}

macro_rules! arities {
    ($(($($parameter:ident $index:tt),+))*) => {$(
        impl<F: Fn($($parameter),+) -> R + Send + Sync + 'static, $($parameter,)+ R> Function<($($parameter,)+), R> for F {
            fn call(&self, arguments: ($($parameter,)+)) -> R {
                self($(arguments.$index),+)
            }
        }
    )*};
}

arities!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

/// A tuple stands for several parameters.
fn parameters<Args: SqlValue>() -> Vec<Type> {
    match Args::sql_type() {
        Type::Row(fields) => fields.iter().map(|field| field.ty.clone()).collect(),
        one => vec![one],
    }
}

impl Sql {
    /// Registers a function that gives one value for each row. Its name hides a built-in one.
    ///
    /// It must give the same result for the same arguments, or an update could not retract it.
    pub fn scalar_function<Args: SqlValue, R: SqlValue>(
        &mut self,
        name: &str,
        function: impl Function<Args, R>,
    ) -> &mut Self {
        let body = move |values: &[Value<'_>]| {
            Ok(Args::of_value(&Value::List(values.to_vec()))
                .map(|it| function.call(it))
                .into_value())
        };
        self.session.add_function(
            name,
            UserFunction::Scalar(parameters::<Args>(), R::sql_type(), Arc::new(body)),
        );
        self
    }

    /// Registers a function that gives rows, for `LATERAL TABLE(name(…)) AS t (a, b)`.
    pub fn table_function<Args: SqlValue, Rows: IntoIterator<Item: SqlValue>>(
        &mut self,
        name: &str,
        function: impl Function<Args, Rows>,
    ) -> &mut Self {
        let body = move |values: &[Value<'_>]| {
            let rows = Args::of_value(&Value::List(values.to_vec())).map(|it| function.call(it));
            Ok(rows.into_iter().flatten().map(SqlValue::into_value).collect())
        };
        let rows = Vec::<Rows::Item>::sql_type();
        self.session
            .add_function(name, UserFunction::Table(parameters::<Args>(), rows, Arc::new(body)));
        self
    }

    /// Registers any [`Aggregate`] of a value, or of a tuple of several. A group with no value
    /// gives `NULL`.
    ///
    /// Its accumulator is state, and is found again by the function's name.
    pub fn aggregate_function<Args: SqlValue, A: Aggregate<Args, Out: SqlValue>>(
        &mut self,
        name: &str,
        aggregate: A,
    ) -> &mut Self {
        let takes_row = matches!(Args::sql_type(), Type::Row(_));
        let function = Arc::new(Encoded { aggregate, takes_row, arguments: PhantomData });
        self.session.add_function(
            name,
            UserFunction::Aggregate(parameters::<Args>(), A::Out::sql_type(), function),
        );
        self
    }
}

/// An aggregate whose accumulator is kept as bytes, of which there are none before its first value.
struct Encoded<A, Args> {
    aggregate: A,
    takes_row: bool,
    arguments: PhantomData<fn(Args)>,
}

fn decoded<T: Data>(bytes: &[u8]) -> Fallible<Option<T>> {
    Ok((!bytes.is_empty()).then(|| chainring_codec::from_slice(bytes)).transpose()?)
}

fn encode<T: Data>(accumulator: Option<T>, bytes: &mut Vec<u8>) -> Fallible {
    *bytes = accumulator.map(|it| chainring_codec::to_vec(&it)).transpose()?.unwrap_or_default();
    Ok(())
}

impl<Args: SqlValue, A: Aggregate<Args, Out: SqlValue>> UserAggregate for Encoded<A, Args> {
    fn add(&self, bytes: &mut Vec<u8>, rows: &mut dyn Iterator<Item = Vec<Value<'_>>>) -> Fallible {
        let mut accumulator = decoded::<A::Acc>(bytes)?;
        for row in rows {
            let arguments = if self.takes_row {
                Args::of_value(&Value::List(row))
            } else {
                Args::of_value(&row[0])
            };
            if let Some(arguments) = arguments {
                self.aggregate
                    .add(accumulator.get_or_insert_with(|| self.aggregate.create()), &arguments);
            }
        }
        encode(accumulator, bytes)
    }

    fn merge(&self, bytes: &mut Vec<u8>, other: &[u8]) -> Fallible {
        let Some(other) = decoded::<A::Acc>(other)? else { return Ok(()) };
        let mut accumulator = decoded(bytes)?.unwrap_or_else(|| self.aggregate.create());
        self.aggregate.merge(&mut accumulator, &other);
        encode(Some(accumulator), bytes)
    }

    fn result(&self, bytes: &[u8]) -> Fallible<Value<'static>> {
        Ok(decoded(bytes)?.map(|accumulator| self.aggregate.result(&accumulator)).into_value())
    }
}
