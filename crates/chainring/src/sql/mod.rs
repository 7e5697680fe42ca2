//! SQL in Flink's dialect, as part of a job. It needs the cargo feature `sql`.
//!
//! ```
//! use chainring::prelude::*;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
//! struct Sale {
//!     item: String,
//!     cents: i64,
//! }
//!
//! let env = Env::new();
//! let sales = [("tea", 250), ("cake", 90)].map(|(item, cents)| Sale { item: item.into(), cents });
//! let mut sql = env.sql();
//! sql.table("sales", env.items(sales))?;
//! sql.scalar_function("shout", |item: String| item.to_uppercase() + "!");
//! let dear = sql.query::<Sale>("SELECT shout(item) AS item, cents FROM sales WHERE cents > 100")?.collect();
//! env.execute("dear")?;
//! assert_eq!(dear.into_vec(), [Sale { item: "TEA!".into(), cents: 250 }]);
//! # Ok::<(), chainring::Error>(())
//! ```

mod functions;
mod values;

use std::fmt;
use std::sync::Arc;

use chainring_plan::{Scaling, Site};
pub use chainring_sql::RowKind;
use chainring_sql::{
    Answer, ChunkHandler, Ending, Graph, Job, Query, Script, Session, Statement, Vertex,
};
pub use functions::Function;
pub use values::SqlValue;

use crate::builder::{Builder, StreamNode};
use crate::{Data, DataStream, Env, Error, Result};

/// The tables, views and functions of a job, and the way to query them.
///
/// Queries and `INSERT`s only add operators. They run when the [`Env`] does.
pub struct Sql {
    builder: Builder,
    session: Session,
    graph: Graph,
}

impl Env {
    /// Starts a catalog with no tables. Use one for the whole job, so that queries share sources.
    pub fn sql(&self) -> Sql {
        Sql { builder: self.builder.clone(), session: Session::default(), graph: Graph::default() }
    }
}

/// Its lines count from the start of the text, so it is named after the call.
#[track_caller]
fn script(text: &str) -> Arc<Script> {
    let call = Site::caller();
    Script::new(&format!("{}:{} SQL", call.file(), call.line()), text)
}

impl Sql {
    /// Carries out `CREATE`, `DROP` and `SET`, and adds `INSERT`s and statement sets to the job.
    #[track_caller]
    pub fn execute(&mut self, statements: &str) -> Result {
        for statement in Statement::parse(&script(statements))? {
            match self.answer(&statement)? {
                Answer::Done => {}
                Answer::Run(job) => _ = self.add_inserts(&job, false)?,
                _ => return Err(statement.error("this statement is for `chainring sql`").into()),
            }
        }
        Ok(())
    }

    /// Makes a stream of structs a table, with a column for each field.
    #[track_caller]
    pub fn table<T: Data>(&mut self, name: &str, stream: DataStream<T>) -> Result {
        self.add_stream(name, stream, None)
    }

    /// The same, with the records' event time as the further column `time`. That is a
    /// `TIMESTAMP_LTZ(3)` with the stream's watermarks, so windows and joins can use it.
    #[track_caller]
    pub fn table_with_time<T: Data>(
        &mut self,
        name: &str,
        stream: DataStream<T>,
        time: &str,
    ) -> Result {
        self.add_stream(name, stream, Some(time))
    }

    /// The rows of a query that never updates them. A struct takes the columns by name.
    ///
    /// If the query selects a time attribute, that is the records' event time.
    #[track_caller]
    pub fn query<T: Data>(&mut self, query: &str) -> Result<DataStream<T>> {
        self.records(query, false, |_, record| record)
    }

    /// The changes to the result of any query. A retraction has the row that it takes back.
    #[track_caller]
    pub fn changelog<T: Data>(&mut self, query: &str) -> Result<DataStream<(RowKind, T)>> {
        self.records(query, true, |kind, record| (kind, record))
    }

    fn answer(&mut self, statement: &Statement) -> Result<Answer> {
        let mut job = self.builder.job();
        let answer = self.session.execute(statement, &job.settings)?;
        job.settings = self.session.settings(&job.settings)?;
        Ok(answer)
    }

    #[track_caller]
    fn add_stream<T: Data>(
        &mut self,
        name: &str,
        stream: DataStream<T>,
        time: Option<&str>,
    ) -> Result {
        let links = self.builder.admit(&stream.builder, stream.edges);
        Ok(self.session.add_stream::<T>(name, links, time, &script(name))?)
    }

    #[track_caller]
    fn records<T: Data, U: Data>(
        &mut self,
        text: &str,
        takes_updates: bool,
        wrap: fn(RowKind, T) -> U,
    ) -> Result<DataStream<U>> {
        let [statement] = &Statement::parse(&script(text))?[..] else {
            return Err(Error::usage("a stream is made of exactly one query"));
        };
        let job = match statement.is_query().then(|| self.answer(statement)).transpose()? {
            Some(Answer::Run(job)) => job,
            _ => return Err(statement.error("a query is expected here").into()),
        };
        if !takes_updates
            && job.plan_query(&mut Graph::default(), (Ending::Changelog, false), |_| None)?.updates
        {
            return Err(statement
                .error("this query updates its rows")
                .help("take its `changelog`")
                .into());
        }
        let query = self.add_query(&job, (Ending::Changelog, false), |_| None)?;
        let (fields, time) = (query.fields().to_vec(), query.time);
        let node = StreamNode::new("to_records", move |_| {
            Ok(chainring_sql::records_of(&fields, time, wrap))
        });
        let operator = node.scaling(Scaling::Inherited).add_to(&self.builder, vec![query.links]);
        Ok(DataStream::of(operator, self.builder.clone()))
    }

    /// Adds the operators that `plan` makes to the job.
    fn add<R>(
        &mut self,
        job: &Job,
        plan: impl FnOnce(&mut Graph) -> chainring_sql::Result<R>,
    ) -> Result<R> {
        self.graph.first_index = self.builder.job().program.graph.operators.len();
        let planned = plan(&mut self.graph)?;
        self.builder.job().settings = job.settings.clone();
        for Vertex { declared, code, inputs } in self.graph.vertices.drain(..) {
            self.builder.add(declared, code, inputs);
        }
        Ok(planned)
    }
}

/// For `chainring sql` and the benchmark.
#[doc(hidden)]
impl Sql {
    pub fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    /// See [`Job::plan_inserts`].
    pub fn add_inserts(&mut self, job: &Job, is_alone: bool) -> Result<bool> {
        self.add(job, |graph| job.plan_inserts(graph, is_alone))
    }

    /// See [`Job::plan_query`].
    pub fn add_query(
        &mut self,
        job: &Job,
        how: (Ending, bool),
        end: impl FnOnce(&Query) -> Option<ChunkHandler> + Send,
    ) -> Result<Query> {
        self.add(job, |graph| job.plan_query(graph, how, end))
    }
}

impl fmt::Debug for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sql").finish_non_exhaustive()
    }
}

impl From<chainring_sql::Error> for Error {
    fn from(error: chainring_sql::Error) -> Self {
        if error.is_permanent() { Self::usage(error) } else { error.to_string().into() }
    }
}
