//! The Rust types that functions take from SQL and give to it.

use chainring_sql::{Type, Value};

use crate::time::Timestamp;

/// A parameter or a result of a function: `bool`, `i8` to `i64`, `f32`, `f64`, `String`,
/// [`Timestamp`] for `TIMESTAMP_LTZ(3)`, `Vec` for `ARRAY`, a tuple of up to five for `ROW`, and
/// `Option` of any.
///
/// Only an `Option` takes `NULL`. For any other parameter, `NULL` skips the call.
pub trait SqlValue: Sized + 'static {
    #[doc(hidden)]
    fn sql_type() -> Type;

    #[doc(hidden)]
    fn of_value(value: &Value<'_>) -> Option<Self>;

    #[doc(hidden)]
    fn into_value(self) -> Value<'static>;
}

macro_rules! scalars {
    ($($rust:ty: $sql:expr, |$value:ident| $read:expr, |$own:ident| $write:expr;)*) => {$(
        impl SqlValue for $rust {
            fn sql_type() -> Type {
                $sql
            }

            fn of_value($value: &Value<'_>) -> Option<Self> {
                (!$value.is_null()).then(|| $read)
            }

            fn into_value(self) -> Value<'static> {
                let $own = self;
                $write.into()
            }
        }
    )*};
}

// Arguments have been cast to the parameter's type, so they fit it.
scalars! {
    bool: Type::Boolean, |value| value.is_true(), |it| it;
    i8: Type::TinyInt, |value| value.int() as i8, |it| i64::from(it);
    i16: Type::SmallInt, |value| value.int() as i16, |it| i64::from(it);
    i32: Type::Int, |value| value.int() as i32, |it| i64::from(it);
    i64: Type::BigInt, |value| value.int(), |it| it;
    f32: Type::Float, |value| value.float() as f32, |it| f64::from(it);
    f64: Type::Double, |value| value.float(), |it| it;
    String: Type::STRING, |value| value.text().to_owned(), |it| it;
    Timestamp: Type::TimestampLtz(3), |value| Timestamp::from_millis(value.int()), |it| it.as_millis();
}

impl<T: SqlValue> SqlValue for Option<T> {
    fn sql_type() -> Type {
        T::sql_type()
    }

    fn of_value(value: &Value<'_>) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::of_value(value).map(Some) }
    }

    fn into_value(self) -> Value<'static> {
        self.map_or(Value::Null, T::into_value)
    }
}

impl<T: SqlValue> SqlValue for Vec<T> {
    fn sql_type() -> Type {
        Type::Array(T::sql_type().into())
    }

    fn of_value(value: &Value<'_>) -> Option<Self> {
        (!value.is_null()).then(|| value.items().iter().map(T::of_value).collect())?
    }

    fn into_value(self) -> Value<'static> {
        self.into_iter().map(T::into_value).collect()
    }
}

macro_rules! rows {
    ($(($($field:ident $index:tt),+))*) => {$(
        impl<$($field: SqlValue),+> SqlValue for ($($field,)+) {
            fn sql_type() -> Type {
                Type::Row([$(chainring_sql::Field::new(concat!("f", $index), $field::sql_type())),+].into())
            }

            fn of_value(value: &Value<'_>) -> Option<Self> {
                Some(($($field::of_value(value.items().get($index)?)?,)+))
            }

            fn into_value(self) -> Value<'static> {
                Value::List(vec![$(self.$index.into_value()),+])
            }
        }
    )*};
}

rows!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
