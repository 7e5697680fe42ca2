//! Puts rows into their table, within one transaction.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::types::Type;
use tokio_postgres::{Error, Transaction};
use xxhash_rust::xxh3::xxh3_64;

use super::runs::Run;
use super::statements::{list, quoted, table_name};

/// Data goes out in pieces of this size, so that the server works while we send.
const PIECE: usize = 64 << 10;

/// The columns of table `$1` that table `$2` does not have with the same type.
const CHANGED_COLUMNS: &str = "
    SELECT attname, atttypid, atttypmod, attcollation FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    EXCEPT SELECT attname, atttypid, atttypmod, attcollation FROM pg_attribute
    WHERE attrelid = to_regclass($2)";

pub(super) struct Loader<'a> {
    pub transaction: &'a Transaction<'a>,
    table: String,
    upsert: Option<Upsert<'a>>,
}

/// `COPY` cannot replace rows, so they pass through a temporary table, the stage.
struct Upsert<'a> {
    key: &'a [String],
    stage: String,
    /// Whether the stage may have rows.
    is_used: bool,
}

impl<'a> Loader<'a> {
    pub async fn new(
        transaction: &'a Transaction<'a>,
        table: &str,
        key: Option<&'a [String]>,
    ) -> Result<Self, Error> {
        let table = table_name(table);
        let upsert = match key {
            Some(key) => {
                Some(Upsert { key, stage: stage(transaction, &table).await?, is_used: false })
            }
            None => None,
        };
        Ok(Self { transaction, table, upsert })
    }

    /// `rows` are some of the run's, in the text format of `COPY`. Those of an upsert end in a rising
    /// number.
    pub async fn load(
        &mut self,
        Run { columns, deletes, .. }: &Run,
        rows: &[u8],
    ) -> Result<(), Error> {
        let Self { transaction, table, upsert } = self;
        let Some(Upsert { key, stage, is_used }) = upsert else {
            return copy(transaction, &format!("{table} ({})", list(columns)), rows).await;
        };
        if std::mem::replace(is_used, true) {
            transaction.batch_execute(&format!("TRUNCATE {stage}")).await?;
        }
        let others = columns.iter().filter(|column| !key.contains(column));
        let changes: Vec<_> = others.map(|it| format!("{0} = excluded.{0}", quoted(it))).collect();
        let action = match changes.is_empty() {
            true => "NOTHING".to_owned(),
            false => format!("UPDATE SET {}", changes.join(", ")),
        };
        let (columns, key) = (list(columns), list(key));
        copy(transaction, &format!("{stage} ({columns}, chainring_order)"), rows).await?;
        if *deletes {
            // Without statistics of the stage, the server might scan the whole table.
            transaction.batch_execute(&format!("ANALYZE {stage} ({key})")).await?;
            let delete =
                format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {stage})");
            return transaction.batch_execute(&delete).await;
        }
        // One statement may not touch a row twice, so it takes only the last for each key.
        let merge = format!(
            "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE \
             SELECT DISTINCT ON ({key}) {columns} FROM {stage} ORDER BY {key}, chainring_order DESC \
             ON CONFLICT ({key}) DO {action}"
        );
        transaction.batch_execute(&merge).await
    }
}

/// Gives the name of a stage that has the table's columns as they are now.
async fn stage(transaction: &Transaction<'_>, table: &str) -> Result<String, Error> {
    // It is kept for the session, as one for each batch would bloat the catalog.
    let stage = format!("chainring_{:016x}", xxh3_64(table.as_bytes()));
    // Even if the stage is there, this locks the table against `ALTER TABLE` until the commit.
    let create = format!(
        "CREATE TEMPORARY TABLE IF NOT EXISTS {stage} ON COMMIT DELETE ROWS AS \
         SELECT *, 0::bigint AS chainring_order FROM {table} WITH NO DATA"
    );
    transaction.batch_execute(&create).await?;
    let names = [(&table as _, Type::TEXT), (&stage as _, Type::TEXT)];
    if !transaction.query_typed(CHANGED_COLUMNS, &names).await?.is_empty() {
        transaction.batch_execute(&format!("DROP TABLE {stage}; {create}")).await?;
    }
    Ok(stage)
}

async fn copy(transaction: &Transaction<'_>, target: &str, rows: &[u8]) -> Result<(), Error> {
    let mut sink = pin!(transaction.copy_in(&format!("COPY {target} FROM STDIN")).await?);
    for piece in rows.chunks(PIECE) {
        sink.feed(Bytes::copy_from_slice(piece)).await?;
    }
    sink.finish().await.map(drop)
}
