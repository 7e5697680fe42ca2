//! A writer id in PostgreSQL: a row of the table `chainring_commits`.

use chainring_chain::Fallible;
use tokio_postgres::types::Type;
use tokio_postgres::{Error, Transaction};

use super::statements::create_if_missing;
use crate::delivery::{BatchId, fenced};
use crate::message::permanent;

const COLUMNS: &str = "
    lane text PRIMARY KEY,
    owner text NOT NULL,
    attempt text NOT NULL DEFAULT '',
    batch bigint NOT NULL DEFAULT 0,
    updated timestamptz NOT NULL DEFAULT now()";

const CLAIM: &str = "
    INSERT INTO chainring_commits (lane, owner) VALUES ($1, $2)
    ON CONFLICT (lane) DO UPDATE SET owner = $2, updated = now()
    RETURNING owner, attempt, batch";

const READ: &str = "SELECT owner, attempt, batch FROM chainring_commits WHERE lane = $1";

/// It waits for any commit in progress, such as our own on a connection that was since lost.
const ADVANCE: &str = "
    UPDATE chainring_commits SET attempt = $3, batch = $4, updated = now()
    WHERE lane = $1 AND owner = $2 AND NOT (attempt = $3 AND batch >= $4)
    RETURNING lane";

pub(super) async fn create_table(transaction: &Transaction<'_>) -> Result<(), Error> {
    create_if_missing(transaction, "chainring_commits", COLUMNS).await
}

/// What the server says of a writer id.
pub(super) struct Row {
    owner: String,
    pub batch_id: BatchId,
}

impl Row {
    pub async fn read(
        transaction: &Transaction<'_>,
        writer_id: &str,
    ) -> Result<Option<Self>, Error> {
        let rows = transaction.query_typed(READ, &[(&writer_id, Type::TEXT)]).await?;
        rows.first().map(Self::of).transpose()
    }

    fn of(row: &tokio_postgres::Row) -> Result<Self, Error> {
        let batch_id = BatchId { attempt: row.try_get(1)?, number: row.try_get(2)? };
        Ok(Self { owner: row.try_get(0)?, batch_id })
    }
}

/// A writer id that we have claimed.
pub(super) struct Claim {
    pub name: String,
    owner: String,
    /// The owner before our claim. If the row shows it again, the server has lost our claim.
    former_owner: Option<String>,
    /// The last commit mark that the server has confirmed.
    pub batch_id: BatchId,
}

impl Claim {
    pub async fn claim(transaction: &Transaction<'_>, name: &str) -> Result<Self, Error> {
        let former_owner = Row::read(transaction, name).await?.map(|row| row.owner);
        let owner = format!("{:016x}", fastrand::u64(..));
        let values = [(&name as _, Type::TEXT), (&owner as _, Type::TEXT)];
        let Row { batch_id, .. } = Row::of(&transaction.query_typed(CLAIM, &values).await?[0])?;
        Ok(Self { name: name.to_owned(), owner, former_owner, batch_id })
    }

    /// Sets the commit mark. Returns false, and changes nothing, if the writer id has another owner
    /// or already covers this batch.
    pub async fn advance(
        &self,
        transaction: &Transaction<'_>,
        batch_id: &BatchId,
    ) -> Result<bool, Error> {
        let values = [
            (&self.name as _, Type::TEXT),
            (&self.owner as _, Type::TEXT),
            (&batch_id.attempt as _, Type::TEXT),
            (&batch_id.number as _, Type::INT8),
        ];
        Ok(!transaction.query_typed(ADVANCE, &values).await?.is_empty())
    }

    /// Whether a batch is already committed, as when the answer to an earlier commit was lost.
    /// Fails if the row shows that this writer no longer owns the writer id.
    pub fn has_arrived(&self, row: Option<Row>, batch: &BatchId) -> Fallible<bool> {
        match row {
            Some(row) if row.owner == self.owner => {
                check_kept(&self.name, &row.batch_id, &self.batch_id)?;
                Ok(row.batch_id.covers(batch))
            }
            Some(row) if self.former_owner.as_ref() != Some(&row.owner) => Err(fenced(&self.name)),
            // A restart claims it again, and finds out whether rows were lost too.
            _ => Err(format!(
                "PostgreSQL has lost commits, as in a failover: the claim of `{}` in \
                 chainring_commits is gone",
                self.name
            )
            .into()),
        }
    }
}

/// Fails if the server's commit mark is older than one that it has confirmed.
pub(super) fn check_kept(
    writer_id: &str,
    found: &BatchId,
    BatchId { attempt, number }: &BatchId,
) -> Fallible {
    if found.number >= *number {
        return Ok(());
    }
    let [attempt, writer_id] = [attempt, writer_id].map(|text| text.replace('\'', "''"));
    Err(permanent(format!(
        "PostgreSQL has lost commits, as in a failover or a recovery from a backup: it had \
         confirmed this subtask's batch {number}, and is back at {}. To write all rows since \
         an older savepoint again, start the job from that. To go on without the lost rows, \
         start it again after: UPDATE chainring_commits SET attempt = '{attempt}', batch = {number} \
         WHERE lane = '{writer_id}'",
        found.number
    )))
}

#[cfg(test)]
mod tests {
    use chainring_chain::{BoxError, Permanent};

    use super::*;

    #[test]
    fn the_row_of_a_writer_id_decides_whether_a_batch_is_written() {
        let batch_id = |number| BatchId { attempt: "a".into(), number };
        let (owner, former_owner) = ("we".to_owned(), Some("former".to_owned()));
        let claim = Claim { name: "lane".into(), owner, former_owner, batch_id: batch_id(4) };
        let judge = |row: Option<(&str, i64)>| {
            let row =
                row.map(|(owner, number)| Row { owner: owner.into(), batch_id: batch_id(number) });
            let describe = |it: BoxError| (it.to_string().contains("fenced"), it.is::<Permanent>());
            claim.has_arrived(row, &batch_id(5)).map_err(describe)
        };
        assert_eq!(judge(Some(("we", 4))), Ok(false));
        assert_eq!(judge(Some(("we", 5))), Ok(true));
        assert_eq!(judge(Some(("we", 3))), Err((false, true)));
        assert_eq!(judge(Some(("successor", 1))), Err((true, true)));
        assert_eq!(judge(Some(("former", 4))), Err((false, false)));
        assert_eq!(judge(None), Err((false, false)));
    }
}
