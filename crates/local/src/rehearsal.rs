//! Restores a job's state as a start would, and then lets go of it.
//!
//! It takes no lock, writes only to the spill folder, and opens no reader, writer or other function
//! that owns something. So it can run beside the job whose checkpoint it reads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use chainring_chain::memory::Budget;
use chainring_chain::{
    Discard, Failure, Fallible, Halt, Operator, OperatorCode, Permanence, Setup, Silent,
    catch_panic,
};
use chainring_checkpoint::{Matching, MemoryStorage, Snapshot, Unclaimed, match_state};
use chainring_plan::{Plan, PlannedOperator, Settings, keys, printable};
use parking_lot::Mutex;

use crate::clock::Clock;
use crate::coordinator::Event;
use crate::deployment::{Deployment, Notification, assign};
use crate::program::stored_operators;
use crate::recovery::{self, Recovery};
use crate::subtask::Runner;
use crate::{Error, Mode, Program};

/// How often it may find that the running job has deleted the checkpoint under it.
const ATTEMPTS: usize = 5;

/// What a start would come to.
pub struct Rehearsal {
    /// Which state goes to which operator, unless that is refused.
    matching: Option<Matching>,
    refusals: Vec<String>,
}

impl Rehearsal {
    /// Whether a start would take all of the state.
    pub fn has_passed(&self) -> bool {
        self.refusals.is_empty()
    }
}

/// The first failure of each operator, by its index in the graph.
type Failures = Arc<Mutex<BTreeMap<usize, Failure>>>;

/// None if there is no snapshot to start from. An error leaves it open what a start would do.
pub fn rehearse(program: &Program, plan: Plan) -> Result<Option<Rehearsal>, Error> {
    let (budget, plan) = (Budget::of(&plan.settings), Arc::new(plan));
    let rehearsal = rehearse_newest(program, &plan, &budget);
    budget.spill().remove_folders();
    rehearsal
}

fn rehearse_newest(
    program: &Program,
    plan: &Arc<Plan>,
    budget: &Budget,
) -> Result<Option<Rehearsal>, Error> {
    let mut last_error = String::new();
    for _ in 0..ATTEMPTS {
        let loaded = recovery::peek(plan)
            .and_then(|newest| newest.map(|it| load(program, plan, &it, budget)).transpose());
        match loaded {
            // An error names its file. The same one twice is not of a checkpoint that was replaced.
            Err(error) if error.to_string() != last_error => last_error = error.to_string(),
            settled => return settled,
        }
    }
    Err(Error::refused(format!(
        "the running job has replaced its checkpoint {ATTEMPTS} times before that was read \
         ({last_error}); rehearse with a savepoint"
    )))
}

fn load(
    program: &Program,
    plan: &Arc<Plan>,
    snapshot: &Snapshot,
    budget: &Budget,
) -> Result<Rehearsal, Error> {
    let mut refusals = Vec::new();
    // State that nothing claims is no reason not to look at the rest.
    let matching = recovery::matching(snapshot, plan).or_else(|refusal| {
        refusals.push(refusal.to_string());
        match_state(snapshot.metadata(), &stored_operators(plan), Unclaimed::Drop)
    });
    let Ok(matching) = matching else { return Ok(Rehearsal { matching: None, refusals }) };
    let is_matched = refusals.is_empty();
    let mut states = recovery::states_of(&matching, snapshot, plan, budget.spill())?;

    let (failures, droppable) = (Failures::default(), plan.settings.get(&keys::DROP_FIELDS));
    for (source, enumerator) in program.enumerators(plan) {
        let load = || enumerator(states[source].enumerator.as_deref(), &droppable).map(drop);
        note(&failures, plan.operator(source), load);
    }
    let program = Arc::new(with_stand_ins(program, plan, &failures));
    let unused = Recovery::on(Arc::new(MemoryStorage::default()), &Settings::default())?;
    let clock = Clock::Real(Instant::now());
    let (deployment, heard) =
        Deployment::new(plan.clone(), &unused, budget.clone(), clock, Mode::Job);
    // Opening a chain also loads the records that were in flight in it.
    for assignment in assign(&deployment, &program, &mut states, false) {
        Runner::open(assignment, &|_, host| host);
    }

    let of_chains = heard.try_iter().filter_map(|it| match it {
        Notification::Event(Event::Failed(error)) => Some(error),
        _ => None,
    });
    for error in
        std::mem::take(&mut *failures.lock()).into_values().map(Error::from).chain(of_chains)
    {
        match error.permanence() {
            Permanence::Permanent => refusals.push(error.to_string()),
            Permanence::Transient => return Err(error),
        }
    }
    Ok(Rehearsal { matching: is_matched.then_some(matching), refusals })
}

fn note(failures: &Failures, operator: &PlannedOperator, load: impl FnOnce() -> Fallible) {
    if let Err(cause) = catch_panic(load).flatten() {
        failures.lock().entry(operator.index).or_insert(Failure::new(operator, cause));
    }
}

/// The job with operators that only load their state. Each is dropped before the next is opened,
/// and one that fails does not keep the others from being tried.
fn with_stand_ins(program: &Program, plan: &Arc<Plan>, failures: &Failures) -> Program {
    let mut program = program.clone();
    for index in plan.operators().map(|it| it.index) {
        let (plan, failures) = (plan.clone(), failures.clone());
        let rehearse = move |mut setup: Setup, load: &dyn Fn(Setup) -> Fallible| {
            let operator = plan.operator(index);
            if operator.declared.state.is_some() && setup.restored.exists() {
                setup.is_rehearsal = true;
                note(&failures, operator, || load(setup));
            }
        };
        match &mut program.blueprint.operators[index] {
            OperatorCode::Source { reader, .. } => {
                let open = reader.clone();
                *reader = Arc::new(move |setup| {
                    rehearse(setup, &|setup| open(setup).map(drop));
                    Ok(Box::new(Silent))
                });
            }
            OperatorCode::Operator(factory) => {
                let open = factory.clone();
                *factory = Arc::new(move |setup| {
                    rehearse(setup, &|setup| read_all_keys(&mut *open(setup)?));
                    Ok(Box::new(Discard))
                });
            }
        }
    }
    program
}

/// A start leaves state on disk until it is needed, and would meet a damaged file only then.
fn read_all_keys(operator: &mut dyn Operator) -> Fallible {
    match operator.count_state() {
        Err(Halt::Failed(cause)) => Err(cause),
        _ => Ok(()),
    }
}

impl fmt::Display for Rehearsal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.matching.iter().try_for_each(|matching| writeln!(f, "{matching}"))?;
        if self.has_passed() {
            return writeln!(f, "All of it loads. A start would refuse nothing in this state.");
        }
        writeln!(f, "A start would be refused:")?;
        let mut lines = self.refusals.iter().flat_map(|refusal| refusal.lines());
        lines.try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}
