//! Finds the rows that the server refuses, and puts them into a table of their own.
//!
//! An error does not always say which row caused it. So a refused range of rows is rolled back to a
//! SQL savepoint and bisected. All of this happens inside the batch's transaction.

use tokio_postgres::types::Type;
use tokio_postgres::{Error, Transaction};

use super::cell::read_back;
use super::load::Loader;
use super::runs::Run;
use super::server_error::{PARENT_WAIT, Recovery, explain};
use super::statements::{create_if_missing, table_name};

const COLUMNS: &str = "
    refused_at timestamptz NOT NULL DEFAULT now(),
    target text NOT NULL,
    fields jsonb NOT NULL,
    error text NOT NULL";

pub(super) struct RefusedRows<'a> {
    /// The table for refused rows.
    pub table: &'a str,
    /// The table that they were for.
    pub target: &'a str,
}

impl RefusedRows<'_> {
    pub async fn create(&self, transaction: &Transaction<'_>) -> Result<(), Error> {
        create_if_missing(transaction, self.table, COLUMNS).await
    }

    /// Loads the rows that the server takes, in their order, and counts the others.
    pub async fn load(&self, loader: &mut Loader<'_>, run: &Run) -> Result<u64, Error> {
        let transaction = loader.transaction;
        // A deferred constraint would fail the commit, when it is too late to look for the row.
        transaction.batch_execute("SET CONSTRAINTS ALL IMMEDIATE").await?;
        let (mut stretches, mut refused) = (vec![&run.rows[..]], 0);
        let mut has_waited = false;
        let is_of_row = |error: &Error| {
            matches!(Recovery::of(error), Recovery::BadRow | Recovery::MissingParent)
        };
        while let Some(rows) = stretches.pop() {
            transaction.batch_execute("SAVEPOINT stretch").await?;
            match loader.load(run, rows).await {
                Ok(()) => {}
                Err(error) if Recovery::of(&error) == Recovery::MissingParent && !has_waited => {
                    transaction.batch_execute("ROLLBACK TO stretch").await?;
                    tokio::time::sleep(PARENT_WAIT).await;
                    has_waited = true;
                    stretches.push(rows);
                }
                Err(error) if is_of_row(&error) && !rows.is_empty() => {
                    transaction.batch_execute("ROLLBACK TO stretch").await?;
                    if let Some((front, back)) = halves(rows) {
                        stretches.extend([back, front]);
                    } else {
                        self.keep(transaction, run, rows, &error).await?;
                        refused += 1;
                    }
                }
                Err(error) => return Err(error),
            }
            transaction.batch_execute("RELEASE stretch").await?;
        }
        Ok(refused)
    }

    /// Each field is kept as the text that the server was given.
    async fn keep(
        &self,
        transaction: &Transaction<'_>,
        Run { columns, deletes, .. }: &Run,
        row: &[u8],
        error: &Error,
    ) -> Result<(), Error> {
        let row = String::from_utf8_lossy(row);
        let cells = row.trim_end_matches('\n').split('\t').take(columns.len());
        let (cells, why) = (Vec::from_iter(cells.map(read_back)), explain(error));
        let why = if *deletes { format!("the row cannot be deleted: {why}") } else { why };
        let insert = format!(
            "INSERT INTO {} (target, fields, error) VALUES ($1, jsonb_object($2, $3), $4)",
            table_name(self.table)
        );
        let values = [
            (&self.target as _, Type::TEXT),
            (&columns as _, Type::TEXT_ARRAY),
            (&cells as _, Type::TEXT_ARRAY),
            (&why as _, Type::TEXT),
        ];
        transaction.query_typed(&insert, &values).await.map(drop)
    }
}

/// Parts rows near their middle. None for a single row.
fn halves(rows: &[u8]) -> Option<(&[u8], &[u8])> {
    let (inner, middle) = (&rows[..rows.len() - 1], rows.len() / 2);
    let after = memchr::memchr(b'\n', &inner[middle.min(inner.len())..]).map(|at| middle + at);
    let end = after.or_else(|| memchr::memrchr(b'\n', inner))?;
    Some(rows.split_at(end + 1))
}
