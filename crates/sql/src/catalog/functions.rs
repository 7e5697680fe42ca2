//! Functions that a Rust program has registered.

use std::sync::Arc;

use crate::data::{Fault, Type, Value};
use crate::operators::aggregate::UserAggregate;

/// Gives the result for one row's arguments.
pub type ScalarBody = Arc<dyn Fn(&[Value<'_>]) -> Result<Value<'static>, Fault> + Send + Sync>;

/// Each has the types of its parameters, and that of its result.
#[derive(Clone)]
pub enum UserFunction {
    /// One value for each row.
    Scalar(Vec<Type>, Type, ScalarBody),
    /// The result is an array, whose items are its rows.
    Table(Vec<Type>, Type, ScalarBody),
    /// One value for each group.
    Aggregate(Vec<Type>, Type, Arc<dyn UserAggregate>),
}
