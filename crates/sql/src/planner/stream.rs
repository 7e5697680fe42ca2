//! What the planner knows of a stream.

use arrow::datatypes::{DataType, Field, Schema};
use chainring_operators::keyed::Clock;
use datafusion_common::DFSchema;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Expr, ExprSchemable, ScalarUDFImpl};
use xxhash_rust::xxh3::xxh3_64;

use super::Planner;
use super::calc::Branch;
use crate::Result;
use crate::bind::column;
use crate::error::{Place, shortened};
use crate::functions::{Kernel, PROCTIME};
use crate::logical::render;
use crate::operators::window::Windows;

/// The output of some operators, with filters and projections that no operator applies yet.
///
/// Expressions on it name columns by [position](at).
#[derive(Clone)]
pub struct Stream {
    /// Several after a union.
    pub(super) branches: Vec<Branch>,
    pub(super) columns: Vec<ColumnInfo>,
    /// A digest of which rows it has.
    pub(super) rows: u64,
    /// Whether it has retractions.
    pub updates: bool,
    pub is_bounded: bool,
    pub(super) key: Option<UpsertKey>,
    /// Why a retraction may not pass where its row has passed.
    pub(super) unrepeatable: Option<Place>,
}

/// Columns that no two rows share, and all of whose changes come in order.
#[derive(Clone)]
pub(super) struct UpsertKey {
    pub columns: Vec<usize>,
    /// Whether each `-U` is followed by a `+U` with the same key.
    pub is_paired: bool,
}

#[derive(Clone)]
pub(super) struct ColumnInfo {
    /// For people.
    pub label: String,
    pub ty: DataType,
    /// A digest of how its values follow from the rows.
    pub meaning: u64,
    /// Of a time attribute.
    pub clock: Option<Clock>,
    pub window: Option<(Bound, Windows)>,
    /// Why a retraction may have another value than its row had.
    pub unrepeatable: Option<Place>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bound {
    Start,
    End,
    /// `window_time`.
    Time,
}

impl ColumnInfo {
    pub fn new(label: impl Into<String>, ty: DataType) -> Self {
        Self { label: label.into(), ty, meaning: 0, clock: None, window: None, unrepeatable: None }
    }

    /// The column of a plan.
    pub fn of(field: &crate::data::Field) -> Self {
        Self::new(crate::logical::display_name(&field.name), field.ty.arrow())
    }

    /// The same in a join's condition, where both sides may come from one table.
    pub fn on_the_right(&self) -> Self {
        Self { meaning: digest(format!("right {:x}", self.meaning)), ..self.clone() }
    }

    /// The same after an operator whose output does not follow the watermark.
    pub fn untimed(&self) -> Self {
        Self { clock: None, window: None, ..self.clone() }
    }

    /// The same after an operator that holds rows until their window ends.
    pub fn after_window(&self) -> Self {
        Self { clock: self.clock.filter(|_| self.window.is_some()), ..self.clone() }
    }
}

/// Digests are in the ids of operators, so neither this nor the texts that it is given may change.
pub(super) fn digest(text: impl AsRef<str>) -> u64 {
    xxh3_64(text.as_ref().as_bytes())
}

/// The column at a position.
pub(super) fn at(index: usize) -> Expr {
    column(&index.to_string())
}

pub(super) fn index_of(column: &datafusion_common::Column) -> usize {
    column.name.parse().expect("the planner names columns by position")
}

/// The position of the column that an expression is, if it is no more.
pub(super) fn as_index(expr: &Expr) -> Option<usize> {
    expr.try_as_col().map(index_of)
}

/// Replaces each column by what `with` gives for its position.
pub(super) fn substitute(expr: &Expr, with: impl Fn(usize) -> Expr) -> Expr {
    let replace = |expr: Expr| {
        Ok(as_index(&expr).map_or(Transformed::no(expr), |index| Transformed::yes(with(index))))
    };
    expr.clone().transform_up(replace).expect("the function does not fail").data
}

pub(super) fn schema_of(types: impl IntoIterator<Item = DataType>) -> DFSchema {
    let fields =
        types.into_iter().enumerate().map(|(index, ty)| Field::new(index.to_string(), ty, true));
    Schema::new(Vec::from_iter(fields)).try_into().expect("the names differ")
}

/// An expression for people.
pub(super) fn show(expr: &Expr, columns: &[ColumnInfo]) -> String {
    shortened(&render(expr, &|column| columns[index_of(column)].label.clone(), false), 200)
}

pub(super) fn meaning_of(expr: &Expr, columns: &[ColumnInfo]) -> u64 {
    let of_column = |column: &_| columns[index_of(column)].meaning;
    expr.try_as_col().map_or_else(
        || digest(render(expr, &|column| format!("{:x}", of_column(column)), true)),
        of_column,
    )
}

/// The place of the first function in an expression that `is_wanted`.
pub(super) fn place_in(expr: &Expr, is_wanted: impl Fn(&Kernel) -> bool) -> Option<Place> {
    let mut place = None;
    _ = expr.exists(|part| {
        place = Kernel::of(part)
            .filter(|(kernel, _)| is_wanted(kernel))
            .map(|(kernel, _)| kernel.place().clone());
        Ok(place.is_some())
    });
    place
}

impl Planner<'_> {
    /// An expression over a plan's columns, as one over its stream's.
    pub(super) fn positional(&self, expr: &Expr, schema: &DFSchema) -> Result<Expr> {
        let mut has_subquery = false;
        let expr = expr.clone().transform_up(|expr| {
            has_subquery |= matches!(
                expr,
                Expr::Exists(_) | Expr::ScalarSubquery(_) | Expr::OuterReferenceColumn(..)
            );
            Ok(match expr {
                Expr::Column(column) => Transformed::yes(at(schema.index_of_column(&column)?)),
                Expr::Alias(alias) => Transformed::yes(*alias.expr),
                other => Transformed::no(other),
            })
        })?;
        match has_subquery {
            true => Err(self
                .statement
                .unsupported("a subquery that is correlated in this way")
                .help("write it as a join")),
            false => Ok(expr.data),
        }
    }
}

impl Stream {
    pub(super) fn types(&self) -> Vec<DataType> {
        self.columns.iter().map(|column| column.ty.clone()).collect()
    }

    pub(super) fn labels(&self, columns: &[usize]) -> String {
        Vec::from_iter(columns.iter().map(|index| &*self.columns[*index].label)).join(", ")
    }

    /// All columns, in an order that does not depend on how the query lists them.
    pub(super) fn payload(&self) -> Vec<usize> {
        self.canonical(0..self.columns.len())
    }

    pub(super) fn canonical(&self, columns: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut columns = Vec::from_iter(columns);
        columns.sort_by_key(|index| self.columns[*index].meaning);
        columns
    }

    /// The `window_start` and `window_end` among these columns, if they have both, and their windows.
    pub(super) fn window_among(&self, columns: &[usize]) -> Option<(usize, usize, Windows)> {
        let bounds = |bound| {
            columns.iter().filter_map(move |index| {
                self.columns[*index]
                    .window
                    .as_ref()
                    .filter(|it| it.0 == bound)
                    .map(|it| (*index, &it.1))
            })
        };
        bounds(Bound::Start).find_map(|(start, windows)| {
            Some((start, bounds(Bound::End).find(|it| it.1 == windows)?.0, windows.clone()))
        })
    }

    fn why_unrepeatable(&self, expr: &Expr) -> Option<Place> {
        let of_columns = || {
            expr.column_refs()
                .into_iter()
                .find_map(|it| self.columns[index_of(it)].unrepeatable.clone())
        };
        self.updates.then(|| place_in(expr, Kernel::is_volatile).or_else(of_columns))?
    }

    pub(super) fn filter(mut self, condition: Expr) -> Self {
        // A sum, as the order of filters does not matter.
        self.rows = self
            .rows
            .wrapping_add(digest(format!("WHERE {:x}", meaning_of(&condition, &self.columns))));
        self.unrepeatable = self.unrepeatable.take().or(self.why_unrepeatable(&condition));
        if let Some(key) = &mut self.key {
            key.is_paired &= condition
                .column_refs()
                .into_iter()
                .all(|column| key.columns.contains(&index_of(column)));
        }
        self.branches.iter_mut().for_each(|branch| branch.filter(&condition, &self.columns));
        self
    }

    pub(super) fn project(mut self, exprs: Vec<Expr>) -> Result<Self> {
        let schema = schema_of(self.types());
        let describe = |expr: &Expr| {
            let Some(index) = as_index(expr) else {
                return Ok(ColumnInfo {
                    meaning: meaning_of(expr, &self.columns),
                    clock: Kernel::of(expr)
                        .filter(|(it, _)| it.name() == PROCTIME)
                        .map(|_| Clock::Processing),
                    unrepeatable: self.why_unrepeatable(expr),
                    ..ColumnInfo::new(show(expr, &self.columns), expr.get_type(&schema)?)
                });
            };
            Ok(self.columns[index].clone())
        };
        let columns = exprs.iter().map(describe).collect::<Result<_>>()?;
        self.key = self.key.and_then(|key| {
            let moved = key
                .columns
                .iter()
                .map(|column| exprs.iter().position(|expr| as_index(expr) == Some(*column)));
            Some(UpsertKey { columns: moved.collect::<Option<_>>()?, ..key })
        });
        self.branches.iter_mut().for_each(|branch| branch.project(&exprs, &self.columns));
        Ok(Self { columns, ..self })
    }

    /// These columns, in this order.
    pub(super) fn select(self, columns: &[usize]) -> Self {
        self.project(columns.iter().copied().map(at).collect()).expect("columns have types")
    }

    /// Undoes a `select` of all columns in this order. Any further columns stay last.
    pub(super) fn restore_order(self, order: &[usize]) -> Self {
        let original = |index| order.iter().position(|column| *column == index).unwrap_or(index);
        let columns = Vec::from_iter((0..self.columns.len()).map(original));
        self.select(&columns)
    }

    /// A column without a name keeps the text of its expression.
    pub(super) fn labelled<'a>(mut self, labels: impl Iterator<Item = &'a str>) -> Self {
        for (column, label) in self
            .columns
            .iter_mut()
            .zip(labels)
            .filter(|(_, it)| !it.is_empty() && !it.starts_with("EXPR$"))
        {
            column.label = label.to_owned();
        }
        self
    }

    pub(super) fn union(inputs: Vec<Self>) -> Self {
        // Inputs with the same rows are numbered, to keep which of their columns belong together.
        let part = |(place, input): (usize, &Self), column: Option<usize>| {
            let twins = inputs[..place].iter().filter(|earlier| earlier.rows == input.rows).count();
            digest(format!(
                "{:x} {twins} {:x?}",
                input.rows,
                column.map(|it| input.columns[it].meaning)
            ))
        };
        let sum = |column| {
            inputs.iter().enumerate().map(|it| part(it, column)).fold(0, u64::wrapping_add)
        };
        let merge = |(index, first): (usize, &ColumnInfo)| {
            let all = || inputs.iter().map(move |input| &input.columns[index]);
            ColumnInfo {
                meaning: sum(Some(index)),
                clock: first.clock.filter(|_| all().all(|it| it.clock == first.clock)),
                window: first.window.clone().filter(|_| all().all(|it| it.window == first.window)),
                unrepeatable: all().find_map(|it| it.unrepeatable.clone()),
                ..first.clone()
            }
        };
        Self {
            columns: inputs[0].columns.iter().enumerate().map(merge).collect(),
            rows: sum(None),
            updates: inputs.iter().any(|input| input.updates),
            is_bounded: inputs.iter().all(|input| input.is_bounded),
            key: None,
            unrepeatable: inputs.iter().find_map(|input| input.unrepeatable.clone()),
            branches: inputs.into_iter().flat_map(|input| input.branches).collect(),
        }
    }
}
