//! Which aggregate functions there are.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chainring_chain::Fallible;

use crate::data::{Type, Value};
use crate::error::Place;
use crate::functions::Overflow;

/// One call of an aggregate function, apart from its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub function: Function,
    pub args: Vec<Type>,
    pub result: Type,
    pub is_distinct: bool,
    /// Whether one more argument is the condition of a `FILTER`.
    pub is_filtered: bool,
    pub overflow: Overflow,
    pub place: Place,
}

/// Unless it says otherwise, a function passes over rows whose argument is `NULL`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance {
        of_sample: bool,
    },
    Deviation {
        of_sample: bool,
    },
    /// Of the value, the fraction or an array of them, and optionally the value's frequency.
    Percentile,
    FirstValue,
    LastValue,
    /// Of the text and its separator.
    ListAgg,
    ArrayAgg {
        keeps_nulls: bool,
    },
    Collect,
    /// That of a scalar subquery, which fails for a second row.
    SingleValue,
    /// Of the JSON of each element.
    JsonArray {
        keeps_nulls: bool,
    },
    /// Of the key and the JSON of each member.
    JsonObject {
        keeps_nulls: bool,
    },
    /// Of the value and its default.
    Lag {
        offset: usize,
    },
    RowNumber,
    /// Of the values that its window is ordered by.
    Rank {
        is_dense: bool,
    },
    User(User),
}

impl Aggregate {
    /// The ids of operators are made from it, so it must never change.
    pub fn name(&self) -> &str {
        match &self.function {
            Function::Count => "COUNT",
            Function::Sum => "SUM",
            Function::Avg => "AVG",
            Function::Min => "MIN",
            Function::Max => "MAX",
            Function::Variance { of_sample: true } => "VAR_SAMP",
            Function::Variance { of_sample: false } => "VAR_POP",
            Function::Deviation { of_sample: true } => "STDDEV_SAMP",
            Function::Deviation { of_sample: false } => "STDDEV_POP",
            Function::Percentile => "PERCENTILE",
            Function::FirstValue => "FIRST_VALUE",
            Function::LastValue => "LAST_VALUE",
            Function::ListAgg => "LISTAGG",
            Function::ArrayAgg { .. } => "ARRAY_AGG",
            Function::Collect => "COLLECT",
            Function::SingleValue => "SINGLE_VALUE",
            Function::JsonArray { .. } => "JSON_ARRAYAGG",
            Function::JsonObject { .. } => "JSON_OBJECTAGG",
            Function::Lag { .. } => "LAG",
            Function::RowNumber => "ROW_NUMBER",
            Function::Rank { is_dense: true } => "DENSE_RANK",
            Function::Rank { is_dense: false } => "RANK",
            Function::User(user) => &user.name,
        }
    }

    /// The call as SQL, given its arguments and then its filter.
    pub fn render(&self, args: &[String]) -> String {
        let (args, filter) = args.split_at(self.args.len());
        let mut list = if args.is_empty() && self.function == Function::Count {
            "*".into()
        } else {
            args.join(", ")
        };
        match self.function {
            Function::Lag { offset } => list = format!("{}, {offset}, {}", args[0], args[1]),
            Function::ArrayAgg { keeps_nulls: false } => list += " IGNORE NULLS",
            Function::JsonArray { keeps_nulls: true }
            | Function::JsonObject { keeps_nulls: true } => list += " NULL ON NULL",
            _ => {}
        }
        let filter = String::from_iter(
            filter.iter().map(|condition| format!(" FILTER (WHERE {condition})")),
        );
        format!(
            "{}({}{list}){filter}",
            self.name(),
            if self.is_distinct { "DISTINCT " } else { "" }
        )
    }

    /// Whether a row with these arguments counts.
    #[inline]
    pub(super) fn takes(&self, args: &[Value<'_>]) -> bool {
        match self.function {
            Function::ArrayAgg { keeps_nulls: true }
            | Function::JsonArray { keeps_nulls: true }
            | Function::JsonObject { keeps_nulls: true }
            | Function::SingleValue
            | Function::Lag { .. }
            | Function::User(_) => true,
            Function::Count | Function::JsonObject { .. } => !args.iter().any(Value::is_null),
            _ => !args.first().is_some_and(Value::is_null),
        }
    }
}

/// An aggregate function of the user's, whose accumulator is kept as bytes. It starts with none.
pub trait UserAggregate: Send + Sync {
    /// Adds rows of arguments.
    fn add(
        &self,
        accumulator: &mut Vec<u8>,
        rows: &mut dyn Iterator<Item = Vec<Value<'_>>>,
    ) -> Fallible;

    /// Adds all that `other` has.
    fn merge(&self, accumulator: &mut Vec<u8>, other: &[u8]) -> Fallible;

    /// The aggregate of all that was added.
    fn result(&self, accumulator: &[u8]) -> Fallible<Value<'static>>;
}

/// It is known by its name.
#[derive(Clone)]
pub struct User {
    pub name: String,
    pub function: Arc<dyn UserAggregate>,
}

impl PartialEq for User {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for User {}

impl Hash for User {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
