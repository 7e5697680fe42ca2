//! Tries the best proposals on a job, and leaves it with the winner or as it was.

use chainring_plan::Explanation;

use super::advice::{Goal, Limits, Proposal, advise_from};
use super::layout::{Graph, Layout};
use super::measurement::{Figures, Measurement};
use super::report::{Ending, Report, Trial, Verdict};
use super::{Settings, settings};

/// How many proposals each round tries. The second round predicts again from the costs measured
/// under the best plan so far, which are more accurate for similar plans.
const ROUNDS: [usize; 2] = [3, 2];

/// A job that plans can be tried on. Errors are messages for the user.
pub trait TunableJob {
    /// Runs the job with these settings on top of its own; with `dry_run` it only plans that. An empty
    /// value takes an earlier one back. If it refuses, the job runs as before.
    fn replan(&mut self, settings: &Settings, dry_run: bool) -> Result<Explanation, String>;

    /// Watches the plan that runs. It fails if the job does, or if the user interrupts.
    fn measure(&mut self) -> Result<Measurement, String>;

    /// Tells the user what the search does next.
    fn announce(&mut self, _step: &str) {}
}

/// Measures the job, and says what [`tune`] would try. It changes nothing.
pub fn dry_run(job: &mut dyn TunableJob, limits: &Limits) -> Result<Report, String> {
    let baseline = measure_baseline(job)?;
    let graph = Graph::of(&baseline.picture)?;
    let (mut search, proposals) = Search::begin(job, &graph, baseline.figures(), limits);
    let figures = search.baseline;
    search
        .report
        .trials
        .extend(proposals.iter().map(|it| Trial::predicted(it, &figures, Verdict::Advised)));
    if let Some(best) = proposals.first() {
        search.report.ending = Ending::Advised;
        search.report.settings = settings::layered(&search.earlier, &best.settings);
    }
    Ok(search.report)
}

/// Leaves the job with the best plan that it finds. An error means that nothing was tried.
///
/// However the search ends, the job then runs a plan that has won or the one that it had, unless it no
/// longer takes requests.
pub fn tune(job: &mut dyn TunableJob, limits: &Limits) -> Result<Report, String> {
    let baseline = measure_baseline(job)?;
    let graph = Graph::of(&baseline.picture)?;
    let (mut search, proposals) = Search::begin(job, &graph, baseline.figures(), limits);
    search.report.ending = match search.run(proposals) {
        Ok(ending) => ending,
        Err(Stop::Overtaken) => Ending::Overtaken,
        Err(Stop::Failed(cause)) => match search.put_back() {
            Ok(()) => Ending::Abandoned { cause },
            Err(refusal) => Ending::Stranded { cause, refusal, undo: search.undo() },
        },
    };
    Ok(search.report)
}

fn measure_baseline(job: &mut dyn TunableJob) -> Result<Measurement, String> {
    job.announce("measuring the job as it is");
    let baseline = job.measure()?;
    if baseline.figures().records_per_s > 0.0 {
        Ok(baseline)
    } else {
        Err("the job reads no records, so there is nothing to measure".into())
    }
}

enum Stop {
    Failed(String),
    /// Someone else has re-planned the job, and that plan is not ours to replace.
    Overtaken,
}

impl From<String> for Stop {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

/// The best plan so far.
struct Leader {
    proposal: Proposal,
    measurement: Measurement,
    /// Its place among the report's trials.
    row: usize,
}

struct Search<'a> {
    job: &'a mut dyn TunableJob,
    original: &'a Graph<'a>,
    baseline: Figures,
    limits: &'a Limits,
    /// What re-plans had set before the search.
    earlier: Settings,
    /// What the search may have set on top of that.
    applied: Settings,
    tried: Vec<Layout>,
    report: Report,
}

impl<'a> Search<'a> {
    fn begin(
        job: &'a mut dyn TunableJob,
        original: &'a Graph<'a>,
        baseline: Figures,
        limits: &'a Limits,
    ) -> (Self, Vec<Proposal>) {
        let advice = advise_from(original, original, limits);
        let earlier = settings::replanned(original.picture);
        let withheld = advice.withheld.as_ref().map(|proposal| {
            let mut trial = Trial::predicted(proposal, &baseline, Verdict::NeedsConsent);
            trial.concerns.retain(|concern| !limits.consent.allows(concern.risk));
            trial
        });
        let report = Report {
            job: original.picture.job.name.clone(),
            goal: advice.goal,
            trials: vec![Trial::original(original.describe(&original.current), baseline)],
            withheld,
            notes: advice.notes,
            ending: Ending::NothingToTry,
            settings: Settings::new(),
        };
        let (applied, tried) = Default::default();
        let search = Self { job, original, baseline, limits, earlier, applied, tried, report };
        (search, advice.proposals)
    }

    fn run(&mut self, mut proposals: Vec<Proposal>) -> Result<Ending, Stop> {
        if proposals.is_empty() {
            return Ok(Ending::NothingToTry);
        }
        let (mut leader, mut goal) = (None::<Leader>, self.report.goal);
        for tries in ROUNDS {
            let mut basis = self.baseline;
            if let Some(Leader { measurement, .. }) = &leader {
                let advice =
                    advise_from(&Graph::of(&measurement.picture)?, self.original, self.limits);
                (proposals, goal, basis) = (advice.proposals, advice.goal, measurement.figures());
            }
            proposals
                .retain(|proposal| !self.tried.iter().any(|it| it.resembles(&proposal.layout)));
            for proposal in std::mem::take(&mut proposals).into_iter().take(tries) {
                let row = self.report.trials.len();
                let Some(measurement) = self.attempt(&proposal, &basis)? else { continue };
                if self.takes_lead(&measurement.figures(), leader.as_ref(), goal) {
                    leader = Some(Leader { proposal, measurement, row });
                }
            }
        }
        self.put_back()?;
        leader.map_or(Ok(Ending::NoWinner), |leader| self.confirm(leader))
    }

    /// A plan must beat the original by more than the noise. Among those that do, the fastest
    /// leads.
    fn takes_lead(&self, figures: &Figures, leader: Option<&Leader>, goal: Goal) -> bool {
        let beats_leader = |leader: Figures| match goal {
            Goal::Throughput => figures.records_per_s > leader.records_per_s,
            Goal::LeastCpu => figures.beats(&leader, goal),
        };
        figures.beats(&self.baseline, self.report.goal)
            && leader.is_none_or(|leader| beats_leader(leader.measurement.figures()))
    }

    /// Runs and measures a proposal, unless the job refuses it.
    fn attempt(
        &mut self,
        proposal: &Proposal,
        basis: &Figures,
    ) -> Result<Option<Measurement>, Stop> {
        self.job.announce(&format!("trying {}", proposal.plan));
        self.tried.push(proposal.layout.clone());
        let mut trial = Trial::predicted(proposal, basis, Verdict::Tried);
        let measurement = match self.switch_to(proposal) {
            Ok(()) => Some(self.measure(&proposal.layout)?),
            Err(refusal) => {
                self.report.notes.push(format!("{} was refused: {refusal}", proposal.plan));
                trial.verdict = Verdict::Refused;
                None
            }
        };
        trial.measured = measurement.as_ref().map(Measurement::figures);
        self.report.trials.push(trial);
        Ok(measurement)
    }

    /// Measures the original once more, since a change in the load would look like a gain as well.
    fn confirm(&mut self, leader: Leader) -> Result<Ending, Stop> {
        self.job.announce("measuring the old plan again");
        let again = self.measure(&self.original.current)?.figures();
        self.report
            .trials
            .push(Trial::original(self.original.describe(&self.original.current), again));
        if !leader.measurement.figures().beats(&again, self.report.goal) {
            return Ok(Ending::NoWinner);
        }
        self.switch_to(&leader.proposal)?;
        self.report.trials[leader.row].verdict = Verdict::Winner;
        self.report.settings = settings::layered(&self.earlier, &leader.proposal.settings);
        Ok(Ending::Won)
    }

    fn measure(&mut self, expected: &Layout) -> Result<Measurement, Stop> {
        let measurement = self.job.measure()?;
        let (picture, before) = (&measurement.picture, &self.original.picture.job);
        if picture.job.restarts > before.restarts {
            let cause = picture.exceptions.first().map_or("", |exception| &exception.message);
            return Err(format!("the job failed and restarted: {cause}").into());
        }
        if Graph::of(picture)?.current != *expected {
            return Err(Stop::Overtaken);
        }
        Ok(measurement)
    }

    fn switch_to(&mut self, proposal: &Proposal) -> Result<(), String> {
        let request = settings::layered(&self.undo(), &proposal.settings);
        // Consent was checked for this layout, so no other may run.
        if Layout::of(&self.job.replan(&request, true)?) != proposal.layout {
            return Err("its settings give another plan".into());
        }
        // If the answer is lost, either plan may be running.
        self.applied = settings::layered(&self.applied, &proposal.settings);
        self.job.replan(&request, false)?;
        self.applied.clone_from(&proposal.settings);
        Ok(())
    }

    fn undo(&self) -> Settings {
        settings::undoing(&self.applied, &self.earlier)
    }

    fn put_back(&mut self) -> Result<(), String> {
        if !self.applied.is_empty() {
            self.job.replan(&self.undo(), false)?;
            self.applied.clear();
        }
        Ok(())
    }
}
