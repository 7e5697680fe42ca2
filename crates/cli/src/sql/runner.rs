//! Takes the statements of a script in order, and runs their jobs.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use chainring::sql::Sql;
use chainring::{Env, Outcome};
use chainring_plan::keys;
use chainring_sql::{Answer, Chunk, ChunkHandler, Graph, Job, Script, Session, Statement};
use parking_lot::Mutex;

use super::formats::{Format, Printer};

pub struct Runner {
    /// It has the flags and settings, and no operators.
    base: Env,
    name: String,
    format: Format,
    session: Session,
}

/// A job that statements are being added to.
struct Declared {
    env: Env,
    sql: Sql,
    printer: Option<Arc<Mutex<Box<dyn Printer>>>>,
    has_endless_input: bool,
}

impl Runner {
    pub fn new(base: Env, name: &str, format: Format) -> Self {
        Self { base, name: name.to_owned(), format, session: Session::default() }
    }

    /// Each statement waits for the one before it. One that never ends cannot be waited for, so it
    /// is one job with all that follow.
    pub fn run(&mut self, scripts: &[Arc<Script>]) -> Result<()> {
        let statements =
            scripts.iter().map(Statement::parse).collect::<Result<Vec<_>, _>>()?.concat();
        let (last, mut endless) = (statements.iter().rposition(Statement::runs), None);
        for (index, statement) in statements.iter().enumerate() {
            match self.session.execute(statement, &self.base.settings())? {
                Answer::Done => {}
                Answer::Listing(listing) => {
                    let mut printer = self.format.printer(listing.text, false, true);
                    printer.print(&listing.rows).and_then(|()| printer.finish())?;
                }
                Answer::Explain(job) => self.explain(self.declare(&job, None, true)?)?,
                Answer::Run(job) => {
                    let is_last = last == Some(index);
                    let is_alone = endless.is_none() && (is_last || self.ends(&job)?);
                    let declared = self.declare(&job, endless.take(), is_alone)?;
                    if declared.has_endless_input && !is_last {
                        endless = Some(declared);
                    } else if self.base.only_explains() {
                        self.explain(declared)?;
                    } else if !is_last && self.needs_one_job(&job) {
                        let error = statement.error("with checkpoints, a savepoint, --flink or --tune, a script must be one job");
                        return Err(error
                            .help("put its INSERTs between EXECUTE STATEMENT SET BEGIN and END")
                            .into());
                    } else if self.execute(declared)? != Some(Outcome::Finished) {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn ends(&self, job: &Job) -> Result<bool> {
        Ok(match job.is_query() {
            true => {
                job.plan_query(&mut Graph::default(), (self.format.ending(), true), |_| None)?
                    .is_bounded
            }
            false => job.plan_inserts(&mut Graph::default(), true)?,
        })
    }

    /// A second job would take the state of the first for its own.
    fn needs_one_job(&self, job: &Job) -> bool {
        let mut places = [keys::CHECKPOINT_DIR, keys::RECOVERY_PATH].into_iter();
        self.base.runs_one_job() || places.any(|key| job.settings.get(&key).is_some())
    }

    fn declare(&self, job: &Job, earlier: Option<Declared>, is_alone: bool) -> Result<Declared> {
        let mut declared = earlier.unwrap_or_else(|| {
            let env = self.base.another();
            Declared { sql: env.sql(), env, printer: None, has_endless_input: false }
        });
        if !job.is_query() {
            declared.has_endless_input |= !declared.sql.add_inserts(job, is_alone)?;
            return Ok(declared);
        }
        let format = self.format;
        let query = declared.sql.add_query(job, (format.ending(), is_alone), |query| {
            let printer = format.printer(query.text.clone(), query.updates, query.is_bounded);
            let printer = declared.printer.insert(Arc::new(Mutex::new(printer))).clone();
            let print = move |chunk: &Chunk| match printer.lock().print(chunk) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    Err(chainring::sink::OutputClosed.into())
                }
                other => Ok(other?),
            };
            Some(Arc::new(print) as ChunkHandler)
        })?;
        declared.has_endless_input |= !query.is_bounded;
        Ok(declared)
    }

    fn explain(&self, declared: Declared) -> Result<()> {
        Ok(writeln!(io::stdout(), "{}", declared.env.explained(&self.name)?.trim_end())?)
    }

    fn execute(
        &self,
        Declared { env, printer, has_endless_input, .. }: Declared,
    ) -> Result<Option<Outcome>> {
        // The rows are the answer, and a progress line would be drawn over those that update.
        let quiet = [(keys::SUMMARY, true), (keys::PROGRESS, has_endless_input)];
        for (key, _) in quiet.iter().filter(|(key, applies)| {
            *applies && printer.is_some() && env.settings().get(key).is_none()
        }) {
            env.set(key.name, false);
        }
        let report = env.execute(&self.name)?;
        printer.map_or(Ok(()), |printer| printer.lock().finish())?;
        Ok(report.outcome)
    }
}
