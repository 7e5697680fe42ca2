//! Pieces of SQL. Names are quoted, and values are parameters or `COPY` data.

use tokio_postgres::types::Type;
use tokio_postgres::{Error, Transaction};

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn list(names: &[String]) -> String {
    names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

pub(super) fn table_name(table: &str) -> String {
    table.splitn(2, '.').map(quoted).collect::<Vec<_>>().join(".")
}

/// Makes a table unless it is there, so that a user who may not make tables can be given one.
pub(super) async fn create_if_missing(
    transaction: &Transaction<'_>,
    table: &str,
    columns: &str,
) -> Result<(), Error> {
    let (name, missing) = (table_name(table), "SELECT WHERE to_regclass($1) IS NULL");
    if transaction.query_typed(missing, &[(&name, Type::TEXT)]).await?.is_empty() {
        return Ok(());
    }
    // The lock keeps subtasks from making it at the same time, which `IF NOT EXISTS` does not.
    let lock = "SELECT pg_advisory_xact_lock(hashtext('chainring_commits'))";
    transaction
        .batch_execute(&format!("{lock}; CREATE TABLE IF NOT EXISTS {name} ({columns})"))
        .await
}
