//! The type that values of several types share, as in a `CASE` or a `UNION`.

use crate::data::decimal::MAX_PRECISION;
use crate::data::time::precision;
use crate::data::{Field, Type};

/// The narrowest type that holds all of these, if there is one.
pub fn common_type<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    types.into_iter().try_fold(Type::Null, |common, ty| merge(&common, ty))
}

fn merge(a: &Type, b: &Type) -> Option<Type> {
    use Type as T;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (T::Null, other) | (other, T::Null) => other.clone(),
        _ if a.is_integer() && b.is_integer() => if a.bits() > b.bits() { a } else { b }.clone(),
        _ if let Some(((p, s), (q, t))) = a.digits().zip(b.digits()) => {
            let whole = (p - s).max(q - t);
            let scale = s.max(t).min(MAX_PRECISION - whole);
            T::Decimal(whole + scale, scale)
        }
        (T::Float, other) | (other, T::Float) if other.is_integer() => T::Float,
        _ if a.is_numeric() && b.is_numeric() => T::Double,
        (T::Char(m) | T::Varchar(m), T::Char(n) | T::Varchar(n)) => T::Varchar(*m.max(n)),
        (T::Binary(m) | T::Varbinary(m), T::Binary(n) | T::Varbinary(n)) => T::Varbinary(*m.max(n)),
        (T::Time(p), T::Time(q)) => T::Time(*p.max(q)),
        (T::Date | T::Timestamp(_), T::Date | T::Timestamp(_)) => {
            T::Timestamp(precision(a).max(precision(b)))
        }
        (
            T::Date | T::Timestamp(_) | T::TimestampLtz(_),
            T::Date | T::Timestamp(_) | T::TimestampLtz(_),
        ) => T::TimestampLtz(precision(a).max(precision(b))),
        (T::Array(a), T::Array(b)) => merge(a, b)?.array(),
        (T::Multiset(a), T::Multiset(b)) => T::Multiset(merge(a, b)?.into()),
        (T::Map(k, v), T::Map(l, w)) => T::Map(merge(k, l)?.into(), merge(v, w)?.into()),
        (T::Row(a), T::Row(b)) if a.len() == b.len() => {
            let fields =
                a.iter().zip(&**b).map(|(a, b)| Some(Field::new(&a.name, merge(&a.ty, &b.ty)?)));
            T::Row(fields.collect::<Option<_>>()?)
        }
        _ => return None,
    })
}
