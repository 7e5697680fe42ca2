//! A table's columns, keys and options.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use sqlparser::ast::Expr;

use crate::connectors::{Connector, Options};
use crate::data::Field;
use crate::error::Place;

/// A table as `CREATE TABLE` declares it.
#[derive(Clone)]
pub struct Table {
    /// Its name.
    pub name: String,
    /// What the state that derives from it goes by: its name, and any options from a hint.
    pub(crate) identity: String,
    pub(crate) columns: Vec<TableColumn>,
    pub(crate) watermark: Option<Watermark>,
    /// These two are indices into `columns`.
    pub(crate) primary_key: Vec<usize>,
    pub(crate) partition_keys: Vec<usize>,
    /// Those after `WITH`.
    pub options: Options,
    /// Unless this is set, the options name a built-in one.
    pub(crate) connector: Option<Arc<dyn Connector>>,
    /// Whether its types were guessed from its first rows.
    pub(crate) is_inferred: bool,
    /// Of its name.
    pub(crate) place: Place,
}

#[derive(Clone, Debug)]
pub struct TableColumn {
    pub field: Field,
    pub role: Role,
    pub not_null: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Role {
    Physical,
    /// A virtual one is only read.
    Metadata {
        key: String,
        is_virtual: bool,
    },
    Computed(Arc<Expr>, Place),
}

#[derive(Clone, Debug)]
pub struct Watermark {
    pub column: String,
    /// In milliseconds.
    pub delay: i64,
    /// Of its expression.
    pub place: Place,
}

impl Table {
    /// What tells it from another table with its name. A file with no DDL is one table wherever it is named.
    pub(crate) fn definition(&self) -> String {
        let columns =
            self.columns.iter().map(|column| format!("{:?} {:?}", column.field, column.role));
        let time = self.watermark.as_ref().map(|it| (&it.column, it.delay));
        format!(
            "{:?} {time:?} {:?} {:?}",
            Vec::from_iter(columns),
            self.primary_key,
            Vec::from_iter(self.options.stated())
        )
    }

    /// One with nothing but these physical columns.
    pub(crate) fn plain(name: &str, fields: Vec<Field>, place: Place) -> Self {
        let column =
            |field| TableColumn { field, role: Role::Physical, not_null: false, comment: None };
        Self {
            name: name.to_owned(),
            identity: name.to_owned(),
            is_inferred: false,
            columns: fields.into_iter().map(column).collect(),
            watermark: None,
            primary_key: Vec::new(),
            partition_keys: Vec::new(),
            options: Options::default(),
            connector: None,
            place,
        }
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.field.name == name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| &*column.field.name)
    }

    fn indices(&self, is_wanted: impl Fn(&Role) -> bool) -> Vec<usize> {
        (0..self.columns.len()).filter(|index| is_wanted(&self.columns[*index].role)).collect()
    }

    /// The columns that its format holds.
    pub fn physical(&self) -> Vec<usize> {
        self.indices(|role| matches!(role, Role::Physical))
    }

    /// The columns that `INSERT` fills.
    pub(crate) fn written(&self) -> Vec<usize> {
        self.indices(|role| {
            matches!(role, Role::Physical | Role::Metadata { is_virtual: false, .. })
        })
    }

    /// The names and types of these columns.
    pub fn fields(&self, columns: &[usize]) -> Vec<Field> {
        columns.iter().map(|index| self.columns[*index].field.clone()).collect()
    }

    pub(crate) fn rowtime(&self) -> Option<usize> {
        self.position(&self.watermark.as_ref()?.column)
    }
}

/// It leaves out the options, which may hold secrets.
impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// A table within a plan.
#[derive(Clone, Debug)]
pub struct TableRef(pub Arc<Table>);

impl PartialEq for TableRef {
    fn eq(&self, other: &Self) -> bool {
        self.0.identity == other.0.identity
    }
}

impl Eq for TableRef {}

impl Hash for TableRef {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.identity.hash(hasher);
    }
}
