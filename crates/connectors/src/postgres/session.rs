//! A connection that is made again when it is lost, and never holds up a cancel.

use std::pin::pin;
use std::time::{Duration, Instant};

use chainring_chain::{Fallible, Subtask, notice};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tokio_postgres::{Client, Error, IsolationLevel, Transaction};

use super::address::Address;
use super::server_error::{PARENT_WAIT, Recovery, ServerError};
use crate::delivery::{CANCEL_POLL_INTERVAL, pause, unless_cancelled};
use crate::message::{permanent, printable};

/// The pause before a retry doubles within these bounds.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));

/// Settings for one transaction, so that they also hold behind a pooler. A commit must survive a
/// crash of the server, and a process that hangs must not keep its locks. A batch takes as long as
/// it takes: a limit that cancelled it once would cancel it at every restart.
const LOCAL_SETTINGS: &str = "\
    SET LOCAL statement_timeout = 0; \
    SELECT set_config('transaction_timeout', '0', true) \
    WHERE current_setting('transaction_timeout', true) IS NOT NULL; \
    SELECT set_config('synchronous_commit', 'on', true) \
    WHERE current_setting('synchronous_commit') = 'off'; \
    SET LOCAL idle_in_transaction_session_timeout = '60s'";

const REMEDY: &str = "mend that, and start the job again: its checkpoints are kept";
const REMEDY_FOR_ROW: &str = "change the table so that it takes the row, or give the sink \
    `.set_aside(\"refused_rows\")`, and start the job again: its checkpoints are kept";

pub(super) struct Session {
    address: Address,
    client: Option<Client>,
    /// It is taken only when the session is dropped.
    runtime: Option<Runtime>,
    subtask: Subtask,
    pub retry_for: Duration,
}

impl Session {
    /// It connects when it is first used, and retries nothing until it is told to.
    pub fn new(url: &str, subtask: &Subtask) -> Fallible<Self> {
        Ok(Self {
            address: Address::parse(url)?,
            client: None,
            runtime: Some(Builder::new_current_thread().enable_all().build()?),
            subtask: subtask.clone(),
            retry_for: Duration::ZERO,
        })
    }

    pub fn server(&self) -> String {
        self.address.to_string()
    }

    /// A [`transaction`](Self::transaction) that is committed if `work` succeeds.
    pub fn commit<R>(
        &mut self,
        action: &str,
        work: impl AsyncFn(&Transaction<'_>) -> Result<R, Error>,
    ) -> Fallible<R> {
        self.transaction(action, async |transaction| {
            let answer = work(&transaction).await?;
            transaction.commit().await.map(|()| answer)
        })
    }

    /// Runs `work` in a transaction, which it must commit if it is to count. It may be run again,
    /// even after its commit has reached the server.
    pub fn transaction<R>(
        &mut self,
        action: &str,
        work: impl AsyncFn(Transaction<'_>) -> Result<R, Error>,
    ) -> Fallible<R> {
        let (mut first_failure, mut backoff) = (None, BACKOFF.0);
        loop {
            let ServerError { recovery, why } = match self.try_once(&work)? {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            self.client = None;
            let message = printable(format_args!("{}: cannot {action}: {why}", self.address));
            let since = first_failure.get_or_insert_with(Instant::now).elapsed();
            match recovery {
                Recovery::Retry if since < self.retry_for => {}
                Recovery::MissingParent if since < PARENT_WAIT => {}
                Recovery::Retry | Recovery::Restart => return Err(message.into()),
                Recovery::Fatal => return Err(permanent(format!("{message}; {REMEDY}"))),
                Recovery::BadRow | Recovery::MissingParent => {
                    return Err(permanent(format!("{message}; {REMEDY_FOR_ROW}")));
                }
            }
            if backoff == BACKOFF.0 && recovery == Recovery::Retry {
                notice::warn_recurring(format_args!(
                    "{message}; trying again for {:?}",
                    self.retry_for
                ));
            }
            pause(&self.subtask, backoff.mul_f64(0.5 + fastrand::f64() / 2.0))?;
            backoff = BACKOFF.1.min(backoff * 2);
        }
    }

    fn try_once<R>(
        &mut self,
        work: &impl AsyncFn(Transaction<'_>) -> Result<R, Error>,
    ) -> Fallible<Result<R, ServerError>> {
        let Self { address, client, runtime, subtask, .. } = self;
        let mut attempt = pin!(async {
            let client = match client {
                Some(client) => client,
                None => client.insert(address.connect().await?),
            };
            let begin = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
            let transaction = begin.start().await?;
            transaction.batch_execute(LOCAL_SETTINGS).await?;
            Ok(work(transaction).await?)
        });
        runtime.as_ref().expect("the session is alive").block_on(async {
            loop {
                match timeout(CANCEL_POLL_INTERVAL, &mut attempt).await {
                    Ok(outcome) => return Ok(outcome),
                    Err(_) => unless_cancelled(subtask)?,
                }
            }
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client = None;
        if let Some(runtime) = self.runtime.take() {
            // One more poll lets the connection close cleanly. A pending DNS lookup is not waited
            // for.
            runtime.block_on(tokio::task::yield_now());
            runtime.shutdown_background();
        }
    }
}
