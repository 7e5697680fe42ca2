use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::pairing::Pairing;
use super::refusal::{Problem, Refusal};
use super::rescaling::{OperatorState, redistribute};
use crate::{Error, Header, Metadata, Operator, OperatorSummary, Snapshot, Spill};

/// What to do with stored state that no operator claims.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unclaimed {
    /// Refuse to restore, unless that state is empty.
    Refuse,
    /// Leave it out.
    Drop,
}

/// Which state goes to which operator. It displays and serializes as the report of a dry run.
#[derive(Debug, Clone, Serialize)]
pub struct Matching {
    snapshot: Header,
    #[serde(serialize_with = "stateful_only")]
    operators: Vec<Claim>,
    dropped: Vec<OperatorSummary>,
}

#[derive(Debug, Clone, Serialize)]
struct Claim {
    operator: Operator,
    state: Option<OperatorSummary>,
    /// The index of that state among the stored operators.
    #[serde(skip)]
    place: Option<usize>,
}

fn stateful(claims: &[Claim]) -> impl Iterator<Item = &Claim> {
    claims.iter().filter(|claim| claim.operator.state_kind.is_some() || claim.state.is_some())
}

fn stateful_only<S: serde::Serializer>(claims: &[Claim], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(stateful(claims))
}

/// Decides which stored state each of the job's operators gets. It reads no state.
pub fn match_state(
    metadata: &Metadata,
    job: &[Operator],
    unclaimed: Unclaimed,
) -> Result<Matching, Refusal> {
    let Metadata { header, operators: stored, .. } = metadata;
    let pairing = Pairing::new(stored, job);
    let candidates = |kind: &str| pairing.newcomers(kind).map(|(_, new)| new.clone()).collect();
    let mut problems = Vec::new();

    for (new, claim) in job.iter().zip(&pairing.claims) {
        let Some(old) = claim.map(|place| &stored[place]) else { continue };
        if new.stored_kind() != old.state_kind {
            problems.push(Problem::KindChanged { old: old.clone(), new: new.clone() });
        } else if new.key_groups != old.key_groups && old.size().blocks > 0 {
            problems.push(Problem::KeyGroupsChanged { old: old.clone(), new: new.clone() });
        }
    }
    let left_over = || pairing.unclaimed().map(|(_, old)| old);
    for &kind in &pairing.ambiguous {
        let olds = left_over().filter(|old| old.state_kind == kind).cloned().collect();
        problems.push(Problem::Ambiguous { kind: kind.into(), olds, candidates: candidates(kind) });
    }
    for old in left_over().filter(|old| !pairing.ambiguous.contains(&old.state_kind.as_str())) {
        if unclaimed == Unclaimed::Refuse && !old.size().is_empty() {
            problems.push(Problem::Unclaimed {
                old: old.clone(),
                candidates: candidates(&old.state_kind),
            });
        }
    }
    if !problems.is_empty() {
        return Err(Refusal { snapshot: format!("{} {}", header.kind, header.id), problems });
    }

    let claim = |(operator, &place): (&Operator, &Option<usize>)| Claim {
        operator: operator.clone(),
        state: place.map(|place| (&stored[place]).into()),
        place,
    };
    Ok(Matching {
        snapshot: header.clone(),
        operators: job.iter().zip(&pairing.claims).map(claim).collect(),
        dropped: left_over().map(OperatorSummary::from).collect(),
    })
}

impl Matching {
    /// The stored operators that nothing claims.
    pub fn dropped(&self) -> &[OperatorSummary] {
        &self.dropped
    }

    /// Gives each of the job's operators its state, in the job's order. One that claims nothing gets
    /// an empty state for each subtask.
    ///
    /// Keyed state is not read yet. If it is remote, it is copied to `spill`.
    ///
    /// # Panics
    ///
    /// If this matching was made for another snapshot.
    pub fn load(
        &self,
        snapshot: &Snapshot,
        spill: &Arc<Spill>,
    ) -> Result<Vec<OperatorState>, Error> {
        let Metadata { header, operators, .. } = snapshot.metadata();
        assert_eq!(header.identity, self.snapshot.identity, "matched with another snapshot");

        let mut claimed = vec![None; operators.len()];
        for place in self.operators.iter().filter_map(|claim| claim.place) {
            claimed[place] = Some(OperatorState::empty(operators[place].parallelism()));
        }
        let mut in_flight = vec![Vec::new(); operators.len()];
        let is_claimed = Vec::from_iter(claimed.iter().map(Option::is_some));
        snapshot.scan(
            |place| is_claimed[place],
            Some(spill),
            |place, index, part| {
                in_flight[place].extend(claimed[place].as_mut().and_then(|it| it.add(index, part)));
                Ok(())
            },
        )?;

        let states = self.operators.iter().map(|Claim { operator, place, .. }| {
            let Some((place, state)) = place.and_then(|at| Some((at, claimed[at].take()?))) else {
                return OperatorState::empty(operator.parallelism);
            };
            let mut subtasks =
                redistribute(state.subtasks, operator.parallelism, operator.key_groups);
            let in_flight: Arc<[_]> = std::mem::take(&mut in_flight[place]).into();
            subtasks.iter_mut().for_each(|subtask| subtask.in_flight = in_flight.clone());
            OperatorState {
                restored: true,
                enumerator_time_ms: state.enumerator.is_some().then_some(header.time_ms),
                enumerator: state.enumerator,
                subtasks,
            }
        });
        Ok(states.collect())
    }
}

impl fmt::Display for Matching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Header { kind, id, job_name, .. } = &self.snapshot;
        writeln!(f, "State from {kind} {id} of job {job_name:?}:")?;
        for Claim { operator, state, .. } in stateful(&self.operators) {
            let Some(old) = state else {
                writeln!(f, "  {operator} starts empty")?;
                continue;
            };
            write!(f, "  {operator} gets {:?} ({})", old.id, old.size)?;
            if old.parallelism != operator.parallelism {
                write!(f, ", rescaled from {} to {}", old.parallelism, operator.parallelism)?;
            }
            writeln!(f)?;
        }
        self.dropped
            .iter()
            .try_for_each(|old| writeln!(f, "  {:?} ({}) is dropped", old.id, old.size))
    }
}
