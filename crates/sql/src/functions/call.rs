//! A call while it is being bound.

use std::sync::Arc;

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, ScalarUDF};

use super::kernel::{Kernel, RowFunction};
use super::{Cast, common_type, constant};
use crate::data::decimal;
use crate::data::time::Zone;
use crate::data::{Fault, Type, Value, array_of};
use crate::error::Place;
use crate::{Error, Result};

/// An expression with its type in Flink's terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
}

impl Typed {
    pub fn literal<'a>(value: impl Into<Value<'a>>, ty: Type) -> Self {
        let scalar = ScalarValue::try_from_array(&array_of(&ty.arrow(), [value.into()]), 0);
        Self { expr: Expr::Literal(scalar.expect("each type has literals"), None), ty }
    }

    pub fn boolean(expr: Expr) -> Self {
        Self { expr, ty: Type::Boolean }
    }

    /// Its value, if that does not depend on the row.
    pub fn constant(&self) -> Option<Value<'static>> {
        constant(&self.expr)
    }
}

/// The settings that expressions depend on.
#[derive(Clone, Debug)]
pub struct Context {
    pub zone: Zone,
    pub overflow: Overflow,
}

/// What becomes of a result that does not fit its type: `chainring.sql.overflow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub enum Overflow {
    Error,
    /// Integers wrap, and decimals are `NULL`.
    Flink,
}

impl Overflow {
    #[inline]
    pub fn integer(self, number: i128, bits: u32) -> Result<Value<'static>, Fault> {
        let wrapped = (number as i64) << (64 - bits) >> (64 - bits);
        match self {
            Self::Error if i128::from(wrapped) != number => Err(Fault::Overflow),
            _ => Ok(wrapped.into()),
        }
    }

    #[inline]
    pub fn decimal(self, digits: Option<i128>, precision: u8) -> Result<Value<'static>, Fault> {
        match (digits.filter(|digits| decimal::fits(*digits, precision)), self) {
            (Some(digits), _) => Ok(Value::Decimal(digits)),
            (None, Self::Flink) => Ok(Value::Null),
            (None, Self::Error) => Err(Fault::Overflow),
        }
    }

    /// The value of an integer or decimal type with these digits.
    #[inline]
    pub fn exact(self, digits: Option<i128>, ty: &Type) -> Result<Value<'static>, Fault> {
        match ty {
            Type::Decimal(precision, _) => self.decimal(digits, *precision),
            _ => self.integer(digits.ok_or(Fault::Overflow)?, ty.bits().unwrap_or(64)),
        }
    }
}

/// A function with its arguments.
pub struct Call<'a> {
    pub name: &'a str,
    pub args: Vec<Typed>,
    pub context: &'a Context,
    pub place: &'a Place,
    /// The zone's name, once the function has asked for it.
    zone_in_use: Option<&'a str>,
}

/// Whether a parameter of this kind takes the type, and the type that a `NULL` or the argument gets.
fn parameter(kind: &str, ty: &Type) -> (bool, Option<Type>) {
    let or_null = |fits, null| (fits || *ty == Type::Null, (!fits).then_some(null));
    match kind {
        "STRING" => or_null(ty.is_text(), Type::STRING),
        "BYTES" => or_null(ty.is_text() || ty.is_binary(), Type::BYTES),
        "BOOLEAN" => or_null(*ty == Type::Boolean, Type::Boolean),
        "INTEGER" => or_null(ty.is_integer(), Type::Int),
        "NUMBER" => or_null(ty.is_numeric(), Type::Int),
        "DOUBLE" => (ty.is_numeric() || *ty == Type::Null, Some(Type::Double)),
        "TEMPORAL" => or_null(ty.is_temporal(), Type::Timestamp(3)),
        "ARRAY" => or_null(matches!(ty, Type::Array(_)), Type::Null.array()),
        "MAP" => (matches!(ty, Type::Map(..)), None),
        "ANY" => (true, None),
        _ => unreachable!("no parameter is of the kind {kind}"),
    }
}

impl<'a> Call<'a> {
    pub fn new(name: &'a str, args: Vec<Typed>, context: &'a Context, place: &'a Place) -> Self {
        Self { name, args, context, place, zone_in_use: None }
    }

    /// Holds the arguments against a usage such as `LPAD(s STRING, n INTEGER[, pad STRING])`. A last
    /// parameter that ends in `...` repeats.
    pub fn check(mut self, usage: &str) -> Result<Self> {
        let list = usage.split_once('(').map_or("", |(_, list)| list.trim_end_matches(')'));
        let count = |list: &str| list.split(',').filter(|it| !it.is_empty()).count();
        let (least, repeats) = (count(list.split('[').next().unwrap_or("")), list.contains("..."));
        let kinds =
            list.split(',').filter_map(|it| it.trim_matches(['[', ']', '.']).rsplit(' ').next());
        let kinds = Vec::from_iter(kinds.filter(|kind| !kind.is_empty()));
        let mismatch = |call: &Self| match usage.starts_with(char::is_alphabetic) {
            true => call.mismatch().help(format_args!("write {usage}")),
            false => call.mismatch(),
        };
        if self.args.len() < least || self.args.len() > kinds.len() && !repeats {
            return Err(mismatch(&self));
        }
        for index in 0..self.args.len() {
            match parameter(kinds[index.min(kinds.len() - 1)], self.ty(index)) {
                (false, _) => return Err(mismatch(&self)),
                (true, Some(ty)) => self.coerce(index, &ty)?,
                (true, None) => {}
            }
        }
        Ok(self)
    }

    pub fn mismatch(&self) -> Error {
        let types = Vec::from_iter(self.args.iter().map(|arg| arg.ty.to_string()));
        let name = self.name.trim_start_matches('$');
        self.place.error(format_args!("{name} cannot be applied to ({})", types.join(", ")))
    }

    pub fn ty(&self, index: usize) -> &Type {
        &self.args[index].ty
    }

    /// Calls another built-in function at the same place.
    pub fn other(&self, name: &str, args: impl Into<Vec<Typed>>) -> Result<Typed> {
        let function = super::find(name).expect("it is built in");
        function.bind(Call::new(function.name(), args.into(), self.context, self.place))
    }

    pub fn cast(&self, value: Typed, ty: &Type) -> Result<Typed> {
        Cast::Implicit.bind(value, ty, self.context, self.place)
    }

    pub fn coerce(&mut self, index: usize, ty: &Type) -> Result {
        self.args[index] = self.cast(self.args[index].clone(), ty)?;
        Ok(())
    }

    /// Casts the arguments from `first` on to their common type, and gives that.
    pub fn unify(&mut self, first: usize) -> Result<Type> {
        let types = self.args[first..].iter().map(|arg| &arg.ty);
        let common =
            common_type(types).ok_or_else(|| self.mismatch().help("cast them to one type"))?;
        (first..self.args.len()).try_for_each(|index| self.coerce(index, &common))?;
        Ok(common)
    }

    /// An argument that must be a literal.
    pub fn literal(&self, index: usize) -> Result<Value<'static>> {
        let name = self.name.trim_start_matches('$');
        let error =
            || self.place.error(format_args!("argument {} of {name} must be a literal", index + 1));
        self.args[index].constant().ok_or_else(error)
    }

    /// The session's time zone. Using it makes it a part of what the call means.
    pub fn zone(&mut self) -> Zone {
        self.zone_in_use = Some(self.context.zone.name());
        self.context.zone.clone()
    }

    /// The same, if an argument is an instant. Else the zone makes no difference.
    pub fn zone_of_instants(&mut self) -> Zone {
        let has_instant = self.args.iter().any(|arg| matches!(arg.ty, Type::TimestampLtz(_)));
        if has_instant { self.zone() } else { Zone::utc() }
    }

    /// The call as a function of one row that sees `NULL`s, to be refined and then finished.
    pub fn kernel(&self, ty: Type, row: impl RowFunction) -> Kernel {
        let types = self.args.iter().map(|arg| arg.ty.clone()).collect();
        Kernel::new(self.name, (types, ty), self.zone_in_use, self.place, Arc::new(row))
    }

    pub fn finish(self, kernel: Kernel) -> Result<Typed> {
        let (ty, args) = (kernel.result().clone(), self.args.into_iter().map(|arg| arg.expr));
        Ok(Typed { expr: ScalarUDF::new_from_impl(kernel).call(args.collect()), ty })
    }

    /// A function of one row that sees `NULL`s.
    pub fn lenient(self, ty: Type, row: impl RowFunction) -> Result<Typed> {
        let kernel = self.kernel(ty, row);
        self.finish(kernel)
    }

    /// A function of one row that is `NULL` if any argument is.
    pub fn strict(self, ty: Type, row: impl RowFunction) -> Result<Typed> {
        let kernel = self.kernel(ty, row).strict();
        self.finish(kernel)
    }

    /// A function that may give another result each time.
    pub fn volatile(self, ty: Type, row: impl RowFunction) -> Result<Typed> {
        let kernel = self.kernel(ty, row).strict().volatile();
        self.finish(kernel)
    }

    /// A function that DataFusion has with the same meaning.
    pub fn delegate(self, ty: Type, function: Arc<ScalarUDF>) -> Result<Typed> {
        let kernel = self.kernel(ty, |_| Err(Fault::new("its result is too large")));
        self.finish(kernel.strict().delegating(function))
    }
}
