//! The streaming operations that DataFusion's plans lack.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion_common::{DFSchema, DFSchemaRef};
use datafusion_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::Result;
use crate::catalog::TableRef;
use crate::data::{Field, SortOrder};
use crate::error::Place;
use crate::operators::aggregate::Aggregate;
pub use crate::operators::over::Frame;
use crate::operators::pattern::{Matcher, Selection};
use crate::operators::window::Windows;

/// An operation, its inputs and the columns that it adds to theirs.
///
/// It refers to columns by name. The binder computes any expression in a projection below it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub place: Place,
    pub inputs: Vec<LogicalPlan>,
    pub added: Vec<Field>,
    schema: DFSchemaRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// It changes nothing, and keeps later filters out of the state of what is below it. So an edit
    /// downstream leaves that state valid. Above an aggregate, it also keeps unused columns.
    Barrier { keeps_columns: bool },
    /// Rows of expressions without columns.
    Values(Vec<Vec<Expr>>),
    /// Adds `window_start`, `window_end` and `window_time`. Only sessions have a partition.
    Window { windows: Windows, time: String, partition: Vec<String> },
    /// Adds a column for each call.
    Over { partition: Vec<String>, order: Vec<SortKey>, frame: Frame, calls: Vec<OverCall> },
    /// `ORDER BY`, `OFFSET` and `LIMIT`.
    Sort { order: Vec<SortKey>, offset: u64, limit: Option<u64> },
    /// A row for each item of a collection, with the item or its fields, and then its position.
    Unnest { collection: String, is_outer: bool, spreads_fields: bool, has_position: bool },
    /// Joins each row with the version of the second input at the row's `time`.
    TemporalJoin { time: String, join: JoinClause },
    /// Adds the physical columns of the table's rows with a key. The right keys are of those columns.
    Lookup { table: TableRef, join: JoinClause },
    /// Gives the partition's columns and then the measures, in place of its input.
    Match(Box<MatchClause>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub column: String,
    pub order: SortOrder,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OverCall {
    pub aggregate: Aggregate,
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JoinClause {
    /// Columns of the left and the right side that must be equal.
    pub keys: Vec<(String, String)>,
    /// The rest of the condition.
    pub condition: Option<Expr>,
    pub is_outer: bool,
}

impl JoinClause {
    fn uses(&self) -> impl Iterator<Item = &String> {
        let compared = self.condition.iter().flat_map(Expr::column_refs).map(|column| &column.name);
        self.keys.iter().flat_map(|(left, right)| [left, right]).chain(compared)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatchClause {
    pub partition: Vec<String>,
    pub order: Vec<SortKey>,
    pub pattern: Matcher,
    /// The columns of the conditions and measures.
    pub navigations: Vec<Navigation>,
    /// One for each step of the pattern.
    pub conditions: Vec<Expr>,
    pub measures: Vec<Expr>,
    /// Which measures are the match's time attribute.
    pub time_measures: Vec<usize>,
}

/// A value that is taken from the rows of a match, such as `LAST(B.price, 1)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Navigation {
    pub field: Field,
    /// The step whose rows count. Else all do.
    pub step: Option<usize>,
    pub selection: Selection,
    pub args: Vec<String>,
}

impl Node {
    pub fn plan(
        op: Op,
        inputs: Vec<LogicalPlan>,
        added: Vec<Field>,
        place: &Place,
    ) -> Result<LogicalPlan> {
        let node = Self::new(op, inputs, added, place.clone())?;
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
    }

    fn new(
        op: Op,
        inputs: Vec<LogicalPlan>,
        added: Vec<Field>,
        place: Place,
    ) -> datafusion_common::Result<Self> {
        let passed = inputs
            .iter()
            .filter(|_| !matches!(op, Op::Match(_)))
            .flat_map(|input| input.schema().iter());
        let passed = passed.map(|(table, field)| {
            (table.cloned(), Arc::new(field.as_ref().clone().with_nullable(true)))
        });
        let fields = passed.chain(added.iter().map(|field| (None, field.arrow().into())));
        let schema = DFSchema::new_with_metadata(
            fields.collect(),
            std::collections::HashMap::<String, String>::new(),
        )?
        .into();
        Ok(Self { op, place, inputs, added, schema })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    /// The columns that it looks at.
    pub fn uses(&self) -> Vec<&String> {
        fn sorted(order: &[SortKey]) -> impl Iterator<Item = &String> {
            order.iter().map(|key| &key.column)
        }
        match &self.op {
            Op::Barrier { .. } | Op::Values(_) => Vec::new(),
            Op::Window { time, partition, .. } => partition.iter().chain([time]).collect(),
            Op::Over { partition, order, calls, .. } => partition
                .iter()
                .chain(sorted(order))
                .chain(calls.iter().flat_map(|it| &it.args))
                .collect(),
            Op::Sort { order, .. } => sorted(order).collect(),
            Op::Unnest { collection, .. } => vec![collection],
            Op::TemporalJoin { time, join } => join.uses().chain([time]).collect(),
            Op::Lookup { join, .. } => join.uses().collect(),
            Op::Match(clause) => {
                let args = clause.navigations.iter().flat_map(|it| &it.args);
                clause.partition.iter().chain(sorted(&clause.order)).chain(args).collect()
            }
        }
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Node {
    fn name(&self) -> &str {
        "Streaming"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let is_stateless = match &self.op {
            Op::Window { windows, .. } => !windows.are_sessions(),
            op => matches!(op, Op::Unnest { .. } | Op::Lookup { .. }),
        };
        let passed = if is_stateless { self.schema.fields().len() - self.added.len() } else { 0 };
        self.schema.fields().iter().skip(passed).map(|field| field.name().clone()).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.op)
    }

    fn with_exprs_and_inputs(
        &self,
        _: Vec<Expr>,
        inputs: Vec<LogicalPlan>,
    ) -> datafusion_common::Result<Self> {
        Self::new(self.op.clone(), inputs, self.added.clone(), self.place.clone())
    }

    fn necessary_children_exprs(&self, output: &[usize]) -> Option<Vec<Vec<usize>>> {
        let wanted = output.iter().map(|index| self.schema.field(*index).name());
        let needed: HashSet<_> = wanted.chain(self.uses()).collect();
        let of_input = |(side, input): (usize, &LogicalPlan)| {
            // A versioned table needs its key and its time, which only the planner knows.
            let keeps_all = matches!(
                (&self.op, side),
                (Op::Barrier { keeps_columns: true }, _) | (Op::TemporalJoin { .. }, 1)
            );
            let fields = input.schema().fields().iter().enumerate();
            fields
                .filter(|(_, field)| keeps_all || needed.contains(field.name()))
                .map(|(index, _)| index)
                .collect()
        };
        Some(self.inputs.iter().enumerate().map(of_input).collect())
    }
}
