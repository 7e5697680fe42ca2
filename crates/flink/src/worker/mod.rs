//! The job's binary as Flink starts it: one process for each subtask of each task.

mod connection;
mod context;
mod discovery;
mod fault;
mod folders;
mod host;
mod inputs;
mod metrics;
mod outputs;
mod probes;
mod session;
mod ticks;
mod upload;

use std::collections::BTreeMap;
use std::io::{self, BufReader};

use chainring_chain::Blueprint;
use chainring_plan::{Origin, Plan, Settings, keys};
use connection::{Connection, Socket};
use context::TaskContext;
use fault::Fault;
use serde::Deserialize;
use session::Session;

use crate::description::{self, Description};
use crate::protocol::{Statement, ToWorker};
use crate::{Error, Result};

/// `WorkerProcess.java` sets it.
const SOCKET_VARIABLE: &str = "CHAINRING_FLINK_SOCKET";

/// A task's part in the job, as Flink runs it. Its scheduler need not keep to the planned parallelism.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assignment {
    job: Description,
    job_id: String,
    subtask: usize,
    parallelism: usize,
    /// The operators, head first.
    members: Vec<usize>,
    /// For each edge into the task, its number of channels.
    inputs: BTreeMap<usize, usize>,
    /// For each edge out of the task, its number of channels.
    outputs: BTreeMap<usize, usize>,
    /// A reading of the JobManager's clock, taken after this process had connected.
    clock: u64,
    /// Whether the state is from a checkpoint that this submission has taken.
    has_own_checkpoint: bool,
    /// How many slots the TaskManager has.
    slots: usize,
    /// The TaskManager's `taskmanager.memory.task.off-heap.size`.
    off_heap_bytes: usize,
}

/// This process, when a Flink task has started it.
pub struct Worker {
    requests: BufReader<Socket>,
    connection: Connection,
    assignment: Assignment,
}

impl Worker {
    /// Connects to the task that started this process, if one did.
    pub fn connect() -> Result<Option<Self>> {
        let open = |path| -> io::Result<Self> {
            let (mut requests, connection) = connection::connect(path)?;
            let ToWorker::Statement(Statement::Assign { json }) = ToWorker::read(&mut requests)?
            else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            let assignment = serde_json::from_slice(&json)?;
            Ok(Self { requests, connection, assignment })
        };
        let worker = std::env::var_os(SOCKET_VARIABLE).map(open);
        worker.transpose().map_err(Error::cannot("reach the Flink task that started this worker"))
    }

    /// The program's own arguments, if a task has started this process. They are not on its
    /// command line, but in a private file that lasts until the worker has connected.
    pub fn arguments() -> Result<Vec<String>> {
        let Some(socket) = std::env::var_os(SOCKET_VARIABLE) else { return Ok(Vec::new()) };
        let file = std::fs::read(std::path::Path::new(&socket).with_file_name("arguments"));
        let arguments = file.and_then(|json| Ok(serde_json::from_slice(&json)?));
        arguments.map_err(Error::cannot("read the arguments that Flink gives this worker"))
    }

    /// The settings that the client planned with, but for where this worker spills.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        let spill = (&keys::TMP_DIRS.name.to_owned(), &folders::setting());
        for (key, value) in self.assignment.job.settings.iter().chain([spill]) {
            let origin = Origin::File("the job's jar".into());
            settings.set(key, value, origin).map_err(Error::cannot("take the job's settings"))?;
        }
        Ok(settings)
    }

    /// Runs the task's chain until Flink hangs up, and ends the process.
    pub fn serve(self, plan: &Plan, blueprint: &Blueprint) -> ! {
        let Self { mut requests, connection, assignment } = self;
        let context =
            TaskContext { plan, blueprint, assignment: &assignment, connection: &connection };
        let served = check_plan(plan, &assignment.job)
            .and_then(|()| check_width(plan, &assignment))
            .and_then(|()| Session::open(context, &mut requests))
            .and_then(|session| session.serve(&mut requests));
        if let Err(fault) = served {
            // The task reads the failure only after it has sent its next request, so keep reading.
            let _ = connection
                .send_last(fault.as_reply())
                .and_then(|()| io::copy(&mut requests, &mut io::sink()));
        }
        folders::exit(0)
    }
}

/// `main` has run again here, and may have built another job than in the client.
fn check_plan(plan: &Plan, job: &Description) -> fault::Result {
    let (ours, theirs) = (description::operators(plan), &job.operators);
    let Some(at) = (0..ours.len().max(theirs.len())).find(|&at| ours.get(at) != theirs.get(at))
    else {
        return Ok(());
    };
    let [here, there] = [&ours, theirs].map(|operators| {
        operators.get(at).map_or("no operator".to_owned(), |it| format!("`{}`", it.name))
    });
    let difference = match here == there {
        true => format!("{here} is set up or wired differently"),
        false => format!("it has {here} where the client has {there}"),
    };
    Err(Fault::permanent(format!(
        "a worker has built another job than the client: {difference}. `main` runs again in every \
         worker, and must build the same job from the same arguments"
    )))
}

/// Flink's schedulers may widen a task, and are not told which operators must stay single.
fn check_width(plan: &Plan, assignment: &Assignment) -> fault::Result {
    let (width, mut members) =
        (assignment.parallelism, assignment.members.iter().map(|index| plan.operator(*index)));
    match members.find(|it| it.key_groups == 1 && width > it.parallelism) {
        Some(single) => Err(Fault::permanent(format!(
            "Flink runs {width} copies of `{}`, whose max parallelism is 1",
            single.name
        ))),
        None => Ok(()),
    }
}
