//! PostgreSQL as a [`Destination`].

use std::marker::PhantomData;

use chainring_chain::meter::Counter;
use chainring_chain::{Data, Fallible, Subtask, notice};
use tokio_postgres::{Error, Transaction};

use super::Postgres;
use super::aside::Aside;
use super::lane::{self, Lane, Row};
use super::load::Loader;
use super::rows::{Batch, Rows};
use super::sample::sample;
use super::session::Session;
use super::table::{self, Table};
use crate::delivery::{Destination, Mark, fail_point};
use crate::message::{Excerpt, lasting, no_such};

pub struct TableWriter<T> {
    session: Session,
    target: Target,
    /// As it was last looked up.
    table: Table,
    rows: Rows,
    lane: Option<Lane>,
    record: PhantomData<fn(T)>,
}

/// Where rows go.
struct Target {
    table: String,
    /// The table for refused rows, and their count.
    aside: Option<(String, Counter)>,
}

impl<T: Data> TableWriter<T> {
    /// Finds all that can be wrong before there is a record.
    pub(super) fn open(sink: &Postgres, subtask: &Subtask) -> Fallible<Self> {
        let mut session = Session::new(&sink.url, subtask)?;
        let aside = sink.aside.clone().map(|table| (table, subtask.counter("rowsSetAside")));
        let target = Target { table: sink.table.clone(), aside };
        let table = target.look_up(&mut session)?;
        let mut rows = Rows::new(&sink.table, table.columns.clone(), sink.key.clone())?;
        if let Some(sample) = sample::<T>() {
            rows.check_types(&sample)?;
        }
        if let Some(aside) = target.aside() {
            let action = format!("make the table {}", Excerpt(aside.table));
            session.commit(&action, async |transaction| aside.create(transaction).await)?;
        }
        // With no rows, the statements still need their privileges and the key's index.
        let rehearsal = rows.empty_batch();
        session.transaction(&target.writing(), async |transaction| {
            target.write(&transaction, &rehearsal).await?;
            transaction.rollback().await
        })?;
        if sink.exactly_once && subtask.checkpointing {
            session.commit("make the table chainring_commits", lane::create_table)?;
        }
        session.retry_for = sink.retry_for;
        Ok(Self { session, target, table, rows, lane: None, record: PhantomData })
    }

    /// The last mark of a lane, which is left to its owner.
    fn mark_of(&mut self, lane: &str) -> Fallible<Option<Mark>> {
        let row = self.session.commit("read chainring_commits", async |transaction| {
            lane::create_table(transaction).await?;
            Row::read(transaction, lane).await
        })?;
        Ok(row.map(|row| row.mark))
    }
}

impl Target {
    fn look_up(&self, session: &mut Session) -> Fallible<Table> {
        let look_up =
            async |transaction: &Transaction<'_>| table::look_up(transaction, &self.table).await;
        session.commit("connect and find the table", look_up)?.map_err(|tables| {
            lasting(format!("{}: {}", session.server(), no_such("table", &self.table, &tables)))
        })
    }

    fn aside(&self) -> Option<Aside<'_>> {
        self.aside.as_ref().map(|(table, _)| Aside { table, target: &self.table })
    }

    fn writing(&self) -> String {
        format!("write to table {}", Excerpt(&self.table))
    }

    /// Gives the number of rows that it has set aside.
    async fn write(&self, transaction: &Transaction<'_>, batch: &Batch) -> Result<u64, Error> {
        let mut loader = Loader::new(transaction, &self.table, batch.key.as_deref()).await?;
        let mut refused = 0;
        for run in &batch.runs {
            match self.aside() {
                Some(aside) => refused += aside.load(&mut loader, run).await?,
                None => loader.load(&run.columns, &run.rows).await?,
            }
        }
        Ok(refused)
    }

    /// Tells of rows that were set aside, once that is committed.
    fn report(&self, refused: u64) {
        let Some((aside, counter)) = self.aside.as_ref().filter(|_| refused > 0) else { return };
        counter.add(refused);
        let (table, aside) = (Excerpt(&self.table), Excerpt(aside));
        notice::warn(format_args!(
            "table {table} has refused {refused} more of its rows; see {aside}"
        ));
    }
}

fn claimed(lane: &Option<Lane>) -> &Lane {
    lane.as_ref().expect("a lane is claimed before it is used")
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
        self.rows.push(&record).or_else(|misfit| {
            // The table may have been altered to take it.
            let columns = self.target.look_up(&mut self.session)?.columns;
            if columns == self.table.columns {
                return Err(misfit);
            }
            self.rows.refit(columns.clone())?;
            self.table.columns = columns;
            self.rows.push(&record)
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

    fn claim(&mut self, lane: &str) -> Fallible {
        self.lane =
            Some(self.session.commit("write to chainring_commits", async |transaction| {
                lane::create_table(transaction).await?;
                Lane::claim(transaction, lane).await
            })?);
        Ok(())
    }

    fn last_mark(&mut self) -> Fallible<Option<Mark>> {
        Ok(Some(claimed(&self.lane).mark.clone()))
    }

    fn foreign_mark(&mut self, lane: &str, _: &Batch) -> Fallible<Option<Mark>> {
        self.mark_of(lane)
    }

    fn check_kept(&self, delivered: &Mark) -> Fallible {
        let lane = claimed(&self.lane);
        lane::check_kept(&lane.name, &lane.mark, delivered)
    }

    fn check_kept_by_copy(&mut self, lane: &str, delivered: &Mark) -> Fallible {
        self.mark_of(lane)?.map_or(Ok(()), |found| lane::check_kept(lane, &found, delivered))
    }

    fn transact(&mut self, batch: &Batch, mark: &Mark) -> Fallible {
        let (target, lane) = (&self.target, claimed(&self.lane));
        let refused = self.session.transaction(&target.writing(), async |transaction| {
            let mut arrived = lane.has_arrived(Row::read(&transaction, &lane.name).await?, mark);
            if let Ok(false) = arrived {
                // The mark comes last, so that a process that hangs in `COPY` holds no lock on it.
                let refused = target.write(&transaction, batch).await?;
                if lane.advance(&transaction, mark).await? {
                    return match fail_point("delivery-before-commit") {
                        Ok(()) => transaction.commit().await.map(|()| Ok(refused)),
                        Err(error) => Ok(Err(error)),
                    };
                }
                arrived = lane.has_arrived(Row::read(&transaction, &lane.name).await?, mark);
            }
            transaction.rollback().await?;
            Ok(arrived.and_then(|arrived| match arrived {
                true => Ok(0),
                false => Err("the row in chainring_commits could not be updated".into()),
            }))
        })??;
        target.report(refused);
        self.lane.iter_mut().for_each(|lane| lane.mark = mark.clone());
        Ok(())
    }
}
