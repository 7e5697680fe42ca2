//! PostgreSQL as a [`Destination`].

use chainring_chain::meter::Counter;
use chainring_chain::{Data, Fallible, Subtask, notice};
use tokio_postgres::{Error, Transaction};

use super::Postgres;
use super::claim::{self, Claim, Row};
use super::load::Loader;
use super::refused_rows::RefusedRows;
use super::rows::{Batch, Rows};
use super::session::Session;
use super::table::{self, Table};
use crate::delivery::{BatchId, Destination, fail_point};
use crate::message::{Excerpt, no_such, permanent};

/// Adds what a record does to the table, and gives the bytes that this takes.
type Push<T> = Box<dyn Fn(&mut Rows, &T) -> Fallible<usize>>;

pub struct TableWriter<T> {
    session: Session,
    target: Target,
    /// As it was last looked up.
    table: Table,
    rows: Rows,
    claim: Option<Claim>,
    push: Push<T>,
}

/// Where rows go.
struct Target {
    table: String,
    /// The table for refused rows, and their count.
    refused_rows: Option<(String, Counter)>,
}

impl<T: Data> TableWriter<T> {
    /// Connects, and checks everything that can be checked before the first record.
    pub(super) fn open(
        sink: &Postgres,
        subtask: &Subtask,
        check: impl FnOnce(&mut Rows) -> Fallible,
        push: Push<T>,
    ) -> Fallible<Self> {
        let mut session = Session::new(&sink.url, subtask)?;
        let refused_rows =
            sink.refused_rows.clone().map(|table| (table, subtask.counter("rowsSetAside")));
        let target = Target { table: sink.table.clone(), refused_rows };
        let table = target.look_up(&mut session)?;
        let mut rows = Rows::new(&sink.table, table.columns.clone(), sink.key.clone())?;
        check(&mut rows)?;
        if let Some(refused_rows) = target.refused_rows() {
            let action = format!("make the table {}", Excerpt(refused_rows.table));
            session.commit(&action, async |transaction| refused_rows.create(transaction).await)?;
        }
        // Write an empty batch and roll back, which checks the privileges and the key's index.
        let empty_batch = rows.empty_batch();
        session.transaction(&target.writing(), async |transaction| {
            target.write(&transaction, &empty_batch).await?;
            transaction.rollback().await
        })?;
        if sink.exactly_once && subtask.checkpointing {
            session.commit("make the table chainring_commits", claim::create_table)?;
        }
        session.retry_for = sink.retry_for;
        Ok(Self { session, target, table, rows, claim: None, push })
    }

    /// Reads a writer id's commit mark, without claiming it.
    fn last_committed_by(&mut self, writer_id: &str) -> Fallible<Option<BatchId>> {
        let row = self.session.commit("read chainring_commits", async |transaction| {
            claim::create_table(transaction).await?;
            Row::read(transaction, writer_id).await
        })?;
        Ok(row.map(|row| row.batch_id))
    }
}

impl Target {
    fn look_up(&self, session: &mut Session) -> Fallible<Table> {
        let look_up =
            async |transaction: &Transaction<'_>| table::look_up(transaction, &self.table).await;
        session.commit("connect and find the table", look_up)?.map_err(|tables| {
            permanent(format!("{}: {}", session.server(), no_such("table", &self.table, &tables)))
        })
    }

    fn refused_rows(&self) -> Option<RefusedRows<'_>> {
        self.refused_rows.as_ref().map(|(table, _)| RefusedRows { table, target: &self.table })
    }

    fn writing(&self) -> String {
        format!("write to table {}", Excerpt(&self.table))
    }

    /// Gives the number of rows that it has set aside.
    async fn write(&self, transaction: &Transaction<'_>, batch: &Batch) -> Result<u64, Error> {
        let mut loader = Loader::new(transaction, &self.table, batch.key.as_deref()).await?;
        let mut refused = 0;
        for run in &batch.runs {
            match self.refused_rows() {
                Some(refused_rows) => refused += refused_rows.load(&mut loader, run).await?,
                None => loader.load(run, &run.rows).await?,
            }
        }
        Ok(refused)
    }

    /// Tells of rows that were set aside, once that is committed.
    fn report(&self, refused: u64) {
        let Some((refused_rows, counter)) = self.refused_rows.as_ref().filter(|_| refused > 0)
        else {
            return;
        };
        counter.add(refused);
        let (table, refused_rows) = (Excerpt(&self.table), Excerpt(refused_rows));
        notice::warn(format_args!(
            "table {table} has refused {refused} more of its rows; see {refused_rows}"
        ));
    }
}

fn claimed(claim: &Option<Claim>) -> &Claim {
    claim.as_ref().expect("a writer id is claimed before it is used")
}

impl<T: Data> Destination for TableWriter<T> {
    type Record = T;
    type Batch = Batch;

    fn identity(&self) -> &str {
        &self.table.identity
    }

    fn is_named_by(&self, batch: &Batch) -> bool {
        batch.table == self.target.table
    }

    fn encode(&mut self, record: T, _: Option<i64>) -> Fallible<usize> {
        (self.push)(&mut self.rows, &record).or_else(|misfit| {
            // The table may have been altered to take it.
            let columns = self.target.look_up(&mut self.session)?.columns;
            if columns == self.table.columns {
                return Err(misfit);
            }
            self.rows.refit(columns.clone())?;
            self.table.columns = columns;
            (self.push)(&mut self.rows, &record)
        })
    }

    fn take(&mut self) -> Batch {
        self.rows.take()
    }

    fn send(&mut self, batch: &Batch) -> Fallible {
        let Self { session, target, .. } = self;
        let refused =
            session.commit(&target.writing(), async |it| target.write(it, batch).await)?;
        target.report(refused);
        Ok(())
    }

    fn claim(&mut self, writer_id: &str) -> Fallible {
        self.claim =
            Some(self.session.commit("write to chainring_commits", async |transaction| {
                claim::create_table(transaction).await?;
                Claim::claim(transaction, writer_id).await
            })?);
        Ok(())
    }

    fn last_committed(&mut self) -> Fallible<Option<BatchId>> {
        Ok(Some(claimed(&self.claim).batch_id.clone()))
    }

    fn last_committed_elsewhere(
        &mut self,
        writer_id: &str,
        _: &Batch,
    ) -> Fallible<Option<BatchId>> {
        self.last_committed_by(writer_id)
    }

    fn check_kept(&self, delivered: &BatchId) -> Fallible {
        let claim = claimed(&self.claim);
        claim::check_kept(&claim.name, &claim.batch_id, delivered)
    }

    fn check_kept_by_copy(&mut self, writer_id: &str, delivered: &BatchId) -> Fallible {
        self.last_committed_by(writer_id)?
            .map_or(Ok(()), |found| claim::check_kept(writer_id, &found, delivered))
    }

    fn transact(&mut self, batch: &Batch, batch_id: &BatchId) -> Fallible {
        let (target, claim) = (&self.target, claimed(&self.claim));
        let refused = self.session.transaction(&target.writing(), async |transaction| {
            let mut arrived =
                claim.has_arrived(Row::read(&transaction, &claim.name).await?, batch_id);
            if let Ok(false) = arrived {
                // Set the commit mark last, so that a process that hangs in `COPY` holds no lock on
                // it.
                let refused = target.write(&transaction, batch).await?;
                if claim.advance(&transaction, batch_id).await? {
                    return match fail_point("delivery-before-commit") {
                        Ok(()) => transaction.commit().await.map(|()| Ok(refused)),
                        Err(error) => Ok(Err(error)),
                    };
                }
                arrived = claim.has_arrived(Row::read(&transaction, &claim.name).await?, batch_id);
            }
            transaction.rollback().await?;
            Ok(arrived.and_then(|arrived| match arrived {
                true => Ok(0),
                false => Err("the row in chainring_commits could not be updated".into()),
            }))
        })??;
        target.report(refused);
        self.claim.iter_mut().for_each(|claim| claim.batch_id = batch_id.clone());
        Ok(())
    }
}
