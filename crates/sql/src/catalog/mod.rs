//! The tables, views and functions that statements have declared.

mod definition;
mod functions;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use definition::define_table;
pub use functions::{ScalarBody, UserFunction};
pub use table::{Role, Table, TableColumn, TableRef, Watermark};

use crate::error::Place;
use crate::syntax::ViewDefinition;
use crate::{Error, Result};

/// What a name in `FROM` stands for.
#[derive(Clone)]
pub enum Entry {
    Table(Arc<Table>),
    /// It is bound anew wherever it is used.
    View(Arc<ViewDefinition>),
}

#[derive(Clone, Default)]
pub struct Catalog {
    /// Each with the statement that has declared it.
    pub entries: BTreeMap<String, (Entry, Place)>,
    /// By their names in capitals.
    pub functions: BTreeMap<String, UserFunction>,
}

impl Catalog {
    pub fn get(&self, name: &str) -> Result<&(Entry, Place)> {
        self.entries.get(name).ok_or_else(|| {
            let error = Error::new(format_args!("there is no table `{name}`"));
            let error = error
                .help("declare it with CREATE TABLE, or name a file in quotes: FROM 'trips.csv'");
            error.suggest(name, self.entries.keys().map(String::as_str))
        })
    }

    pub fn table(&self, name: &str) -> Result<&Arc<Table>> {
        match &self.get(name)?.0 {
            Entry::Table(table) => Ok(table),
            Entry::View(_) => {
                Err(Error::new(format_args!("`{name}` is a view, and a table is needed here")))
            }
        }
    }
}
