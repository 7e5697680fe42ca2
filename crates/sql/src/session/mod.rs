//! Takes statements one by one, and keeps what they declare.

mod job;
mod listing;
mod row_text;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::{Data, PendingEdge};
use chainring_plan::{Origin, Settings};
pub use job::{Job, Query};
pub use listing::Listing;
pub use row_text::RowText;

use crate::bind::Binder;
use crate::catalog::{Catalog, Entry, Table, UserFunction, Watermark, define_table};
use crate::connectors::{Connector, RecordsIn, record_fields};
use crate::data::{Field, Type};
use crate::error::{Place, Script};
use crate::settings::SqlSettings;
use crate::syntax::{self, Insert, Kind, Setting, TableDefinition};
use crate::{Error, Result};

/// Enough for the deepest statement that the limits allow. Only what is used of it is ever mapped.
const STACK_BYTES: usize = 256 << 20;

/// Runs a step that recurses over a statement, whatever stack the caller has.
fn with_stack<R: Send>(step: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().name("chainring-sql".into()).stack_size(STACK_BYTES);
        let running = thread.spawn_scoped(scope, step).map_err(Error::new)?;
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// One statement of a script.
#[derive(Clone)]
pub struct Statement {
    syntax: Arc<syntax::Statement>,
    place: Place,
}

impl Statement {
    /// All statements of a script, or its first mistake of syntax.
    pub fn parse(script: &Arc<Script>) -> Result<Vec<Self>> {
        let statements = with_stack(|| syntax::parse(script))?;
        Ok(statements
            .into_iter()
            .map(|(syntax, place)| Self { syntax: syntax.into(), place })
            .collect())
    }

    /// Whether it runs a job.
    pub fn runs(&self) -> bool {
        match &*self.syntax {
            syntax::Statement::CreateTable(table) => table.query.is_some(),
            other => matches!(other, syntax::Statement::Run(_)),
        }
    }

    /// Whether it is a query.
    pub fn is_query(&self) -> bool {
        matches!(*self.syntax, syntax::Statement::Run(syntax::Job::Query(_)))
    }

    /// An error that points at it.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.place.error(message)
    }
}

/// What a statement asks of whoever runs it.
pub enum Answer {
    /// Nothing.
    Done,
    /// To show this.
    Listing(Listing),
    /// To show how this job would run.
    Explain(Job),
    /// To run it.
    Run(Job),
}

/// What a script has declared and set so far.
#[derive(Clone, Default)]
pub struct Session {
    catalog: Catalog,
    /// Those that the program has added.
    connectors: BTreeMap<String, Arc<dyn Connector>>,
    settings: Vec<(Setting, Place)>,
}

impl Session {
    /// Lets tables name a connector of the program's.
    pub fn add_connector(&mut self, name: &str, connector: Arc<dyn Connector>) {
        self.connectors.insert(name.to_owned(), connector);
    }

    /// It takes the place of any built-in function with its name.
    pub fn add_function(&mut self, name: &str, function: UserFunction) {
        self.catalog.functions.insert(name.to_uppercase(), function);
    }

    /// Makes a table of the records on these edges. `time` names a further column with their event time.
    pub fn add_stream<T: Data>(
        &mut self,
        name: &str,
        links: Vec<PendingEdge>,
        time: Option<&str>,
        declared: &Arc<Script>,
    ) -> Result {
        let (mut fields, place) = (record_fields::<T>()?, declared.whole());
        let connector = RecordsIn::<T> { links, fields: fields.len(), record: PhantomData };
        if let Some(time) = time.filter(|time| fields.iter().any(|field| field.name == *time)) {
            return Err(Error::new(format_args!(
                "the records have a field `{time}`, so their event time needs another name"
            )));
        }
        fields.extend(time.map(|time| Field::new(time, Type::TimestampLtz(3))));
        let watermark =
            time.map(|time| Watermark { column: time.to_owned(), delay: 0, place: place.clone() });
        let table = Table {
            connector: Some(Arc::new(connector)),
            watermark,
            ..Table::plain(name, fields, place.clone())
        };
        self.declare(name, Entry::Table(table.into()), &place)
    }

    /// A job's settings, with those of `SET` among them. Flags and config files beat those.
    pub fn settings(&self, base: &Settings) -> Result<Settings> {
        let mut settings = base.clone();
        for (Setting { key, value, .. }, place) in &self.settings {
            settings
                .set(key, value, Origin::Code(place.site()))
                .map_err(|error| place.error(error))?;
        }
        Ok(settings)
    }

    fn declare(&mut self, name: &str, entry: Entry, statement: &Place) -> Result {
        if self.catalog.entries.contains_key(name) {
            return Err(Error::new(format_args!("there is a table or view `{name}` already"))
                .help("DROP it first"));
        }
        self.catalog.entries.insert(name.to_owned(), (entry, statement.clone()));
        Ok(())
    }

    /// Carries out a statement, or says what is to be done for it. After an error nothing has changed.
    pub fn execute(&mut self, statement: &Statement, base: &Settings) -> Result<Answer> {
        let mut next = self.clone();
        let answer = with_stack(|| next.apply(&statement.syntax, &statement.place, base))
            .map_err(|error| error.at(&statement.place))?;
        *self = next;
        Ok(answer)
    }

    fn apply(
        &mut self,
        statement: &syntax::Statement,
        place: &Place,
        base: &Settings,
    ) -> Result<Answer> {
        use syntax::Statement as S;
        let (settings, at) =
            (self.settings(base)?, |name: &sqlparser::ast::Ident| place.script().place(name.span));
        let exists = |name: &str| self.catalog.entries.contains_key(name);
        match statement {
            S::CreateTable(table) if table.if_not_exists && exists(&table.name.value) => {}
            S::CreateTable(table) => return self.create_table(table, place, settings),
            S::CreateView(view) if view.if_not_exists && exists(&view.name.value) => {}
            S::CreateView(view) => {
                Binder::new(&self.catalog, &SqlSettings::of(&settings)?.context, place)
                    .view(view, place)?;
                self.declare(&view.name.value, Entry::View(view.clone().into()), place)
                    .map_err(|error| error.at(&at(&view.name)))?;
            }
            S::Drop { name, if_exists: true, .. } if !exists(&name.value) => {}
            S::Drop { kind, name, .. } => {
                match (self.catalog.get(&name.value).map_err(|error| error.at(&at(name)))?, kind) {
                    ((Entry::Table(_), _), Kind::Table) | ((Entry::View(_), _), Kind::View) => {
                        _ = self.catalog.entries.remove(&name.value)
                    }
                    _ => {
                        return Err(
                            at(name).error("a table needs DROP TABLE, and a view DROP VIEW")
                        );
                    }
                }
            }
            S::Set(setting) => {
                // As on the command line, an unknown key is a mistake.
                let mut alone = Settings::default();
                alone
                    .set(&setting.key, &setting.value, Origin::Flag("SET"))
                    .map_err(|error| place.error(error))?;
                SqlSettings::of(&alone)?;
                self.settings.retain(|(earlier, _)| earlier.key != setting.key);
                self.settings.push((setting.clone(), place.clone()));
            }
            S::Reset(key) => self
                .settings
                .retain(|(setting, _)| key.as_ref().is_some_and(|key| *key != setting.key)),
            S::Use => {}
            S::ShowSettings => return Ok(Answer::Listing(listing::settings(&settings))),
            S::Show(what, pattern) => {
                return Ok(Answer::Listing(listing::names(
                    &self.catalog,
                    what,
                    pattern.as_deref(),
                )));
            }
            S::ShowCreate(name) => {
                return Ok(Answer::Listing(listing::statement(
                    self.catalog.get(&name.value).map_err(|error| error.at(&at(name)))?,
                )));
            }
            S::Describe(name) => {
                return listing::describe(
                    &self.catalog,
                    name,
                    &SqlSettings::of(&settings)?.context,
                    place,
                )
                .map(Answer::Listing);
            }
            S::Explain(job) => {
                return Ok(Answer::Explain(Job::new(
                    job.clone(),
                    place,
                    self.catalog.clone(),
                    settings,
                )));
            }
            S::Run(job) => {
                return Ok(Answer::Run(Job::new(
                    job.clone(),
                    place,
                    self.catalog.clone(),
                    settings,
                )));
            }
        }
        Ok(Answer::Done)
    }

    fn create_table(
        &mut self,
        definition: &TableDefinition,
        place: &Place,
        settings: Settings,
    ) -> Result<Answer> {
        let (context, name) =
            (SqlSettings::of(&settings)?.context, place.script().place(definition.name.span));
        let mut binder = Binder::new(&self.catalog, &context, place);
        let selected = definition
            .query
            .as_ref()
            .map(|query| binder.statement(query))
            .transpose()?
            .map(|it| it.fields());
        if selected.is_some() && !definition.columns.is_empty() {
            return Err(name.unsupported("CREATE TABLE with both columns and AS"));
        }
        let mut table = define_table(
            definition,
            Table::plain(&definition.name.value, selected.unwrap_or_default(), name.clone()),
            &mut binder,
        )?;
        table.connector =
            table.options.get("connector")?.and_then(|name| self.connectors.get(&name).cloned());
        self.declare(&definition.name.value, Entry::Table(table.into()), place)
            .map_err(|error| error.at(&name))?;
        let Some(query) = definition.query.clone() else { return Ok(Answer::Done) };
        let insert = Insert {
            table: definition.name.clone(),
            partition: Vec::new(),
            columns: Vec::new(),
            query,
        };
        Ok(Answer::Run(Job::new(
            syntax::Job::Inserts(vec![insert]),
            place,
            self.catalog.clone(),
            settings,
        )))
    }
}
