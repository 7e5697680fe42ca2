//! Pairs each of the job's operators with a stored one: by uid, then by name, then by position.

use std::collections::BTreeSet;

use crate::marks::has_cycle;
use crate::operator::IN_FLIGHT;
use crate::{IdForm, Marks, Operator, StoredOperator};

/// Operators are given by their indices in the job and in the snapshot.
pub(super) struct Pairing<'a> {
    stored: &'a [StoredOperator],
    job: &'a [Operator],
    /// For each of the job's operators, the stored one whose state it claims.
    pub claims: Vec<Option<usize>>,
    /// The state kinds whose positional ids cannot be trusted.
    pub ambiguous: Vec<&'a str>,
}

impl<'a> Pairing<'a> {
    pub fn new(stored: &'a [StoredOperator], job: &'a [Operator]) -> Self {
        let mut pairing =
            Self { stored, job, claims: vec![None; job.len()], ambiguous: Vec::new() };
        pairing.pair_by_id(IdForm::Uid);
        pairing.pair_by_id(IdForm::Name);
        pairing.pair_in_flight();
        let mut kinds: BTreeSet<_> = stored.iter().map(|it| it.state_kind.as_str()).collect();
        kinds.remove(IN_FLIGHT);
        kinds.into_iter().for_each(|kind| pairing.pair_by_position(kind));
        pairing
    }

    /// The stored operators that nothing claims.
    pub fn unclaimed(&self) -> impl Iterator<Item = (usize, &'a StoredOperator)> {
        self.stored.iter().enumerate().filter(|(index, _)| !self.claims.contains(&Some(*index)))
    }

    /// The job's operators with this kind of state that claim none.
    pub fn newcomers(&self, kind: &str) -> impl Iterator<Item = (usize, &'a Operator)> {
        let operators = self.job.iter().enumerate();
        operators
            .filter(move |(index, new)| self.claims[*index].is_none() && new.stored_kind() == kind)
    }

    /// It does not matter how the stored id was derived, so a uid can claim any state.
    fn pair_by_id(&mut self, form: IdForm) {
        for (index, new) in self.job.iter().enumerate() {
            if new.id_form == form && new.state_kind.is_some() {
                let claim = self.unclaimed().find(|(_, old)| old.id == new.id);
                self.claims[index] = claim.map(|(place, _)| place);
            }
        }
    }

    /// Pairs stateless operators with their in-flight records. An unnamed one's id is its kind and
    /// a number. That id is trusted only if the job has as many operators of the kind as before,
    /// and the stored types have not moved to another operator.
    fn pair_in_flight(&mut self) {
        for (place, old) in self.stored.iter().enumerate() {
            let stateless =
                || self.job.iter().enumerate().filter(|(_, it)| it.state_kind.is_none());
            let Some((index, new)) = stateless().find(|(_, new)| new.id == old.id) else {
                continue;
            };
            let has_its_types = |it: &Operator| old.marks.agree(&it.marks, "types");
            let is_same = new.id_form != IdForm::Position
                || old.marks.agree(&new.marks, "peers")
                    && (has_its_types(new) || !stateless().any(|(_, it)| has_its_types(it)));
            if old.state_kind == IN_FLIGHT && is_same && !self.claims.contains(&Some(place)) {
                self.claims[index] = Some(place);
            }
        }
    }

    fn pair_by_position(&mut self, kind: &'a str) {
        let positional =
            |old: &StoredOperator| old.state_kind == kind && old.id_form == IdForm::Position;
        let mut olds: Vec<_> = self.unclaimed().filter(|(_, old)| positional(old)).collect();
        let (mut news, named): (Vec<_>, Vec<_>) =
            self.newcomers(kind).partition(|(_, new)| new.id_form == IdForm::Position);
        olds.sort_by_key(|(_, old)| ordinal(&old.id));
        news.sort_by_key(|(_, new)| ordinal(&new.id));
        let pairs = || olds.iter().zip(&news);

        // Positions shift harmlessly when a named operator is removed. But a new named operator may
        // be an old unnamed one that has been given a name, unless their kinds differ.
        let has_shifted = pairs().any(|((_, old), (_, new))| old.id != new.id);
        let maybe_renamed = has_shifted
            && named.iter().any(|(_, named)| {
                pairs().any(|((_, old), (_, new))| {
                    named.kind == new.kind || !is_called_after(&old.name, &new.kind)
                })
            });
        let reordered = pairs().any(|((_, old), (_, new))| {
            old.name != new.name && olds.iter().any(|(_, other)| other.name == new.name)
        });
        let marks: Vec<_> = pairs().map(|((_, old), (_, new))| (&old.marks, &new.marks)).collect();
        let lines = pairs().map(|((_, old), (_, new))| (&old.source_line, &new.source_line));
        let swapped = reordered || Marks::show_a_swap(&marks) || has_cycle(lines.collect());
        if olds.len() == news.len() && !maybe_renamed && !swapped {
            pairs().for_each(|((place, _), (index, _))| self.claims[*index] = Some(*place));
        } else if !news.is_empty() && olds.iter().any(|(_, old)| stored_anything(old)) {
            self.ambiguous.push(kind);
        }
    }
}

fn ordinal(id: &str) -> Option<u64> {
    id.rsplit_once('#')?.1.parse().ok()
}

/// Unnamed operators are called `csv`, `csv-2` and so on.
fn is_called_after(name: &str, kind: &str) -> bool {
    let numbered = name.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok());
    numbered.map_or(name, |(stem, _)| stem) == kind
}

/// A block with no keys counts too. It holds the watermark, without which a window that has fired
/// could fire again.
fn stored_anything(operator: &StoredOperator) -> bool {
    let size = operator.size();
    size.blocks > 0 || !size.is_empty()
}
