//! Finds a table's rows by key, for SQL's lookup joins.

use chainring_chain::{Fallible, Subtask};

use super::Postgres;
use super::session::Session;
use super::statements::{quoted, table_name};

/// One connection, which asks for many keys at a time.
pub struct PostgresLookup {
    session: Session,
    query: String,
}

impl PostgresLookup {
    /// It fails at once if the table lacks one of the columns.
    pub fn open(
        source: &Postgres,
        keys: &[String],
        columns: &[String],
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let table = table_name(&source.table);
        let columns =
            Vec::from_iter(columns.iter().map(|name| format!("t.{}", quoted(name)))).join(", ");
        let equal = Vec::from_iter(keys.iter().map(|name| format!("t.{0} = k.{0}", quoted(name))));
        // The table's own row type gives each key the type of its column, so that an index applies.
        let query = format!(
            "SELECT e.place - 1, to_json(found)::text \
             FROM jsonb_array_elements($1::text::jsonb) WITH ORDINALITY AS e (key, place), \
             jsonb_populate_record(NULL::{table}, e.key) AS k, \
             LATERAL (SELECT {columns} FROM {table} AS t WHERE {}) AS found",
            equal.join(" AND ")
        );
        let mut lookup = Self { session: Session::new(&source.url, subtask)?, query };
        lookup.find("[]")?;
        lookup.session.retry_for = source.retry_for;
        Ok(lookup)
    }

    /// `keys` is a JSON array of objects. Each row comes as JSON, with the place of its key.
    pub fn find(&mut self, keys: &str) -> Fallible<Vec<(usize, String)>> {
        let query = &self.query;
        let rows = self.session.commit("look rows up", async |transaction| {
            transaction.batch_execute("SET LOCAL TIME ZONE 'UTC'").await?;
            transaction.query(query, &[&keys]).await
        })?;
        Ok(rows.iter().map(|row| (row.get::<_, i64>(0) as usize, row.get(1))).collect())
    }
}
