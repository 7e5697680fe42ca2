//! What a search did. Its JSON form is a promise, and `Display` gives the text for people.

use std::collections::BTreeSet;
use std::fmt;

use chainring_plan::{define_flag, printable};
use comfy_table::{CellAlignment, Table};
use serde::Serialize;

use super::{Concern, Figures, Goal, Proposal, Settings};
use crate::figures::{count, millis, percent};

/// What a search tried, and how it ended.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The job's name.
    pub job: String,
    /// What the search aimed for.
    pub goal: Goal,
    /// The original plan first, and the others in the order in which they ran.
    pub trials: Vec<Trial>,
    /// A better plan that was not tried, with the concerns that lack consent.
    pub withheld: Option<Trial>,
    /// Refusals, and what stands in the way.
    pub notes: Vec<String>,
    /// How it ended.
    #[serde(flatten)]
    pub ending: Ending,
    /// The settings for the plan that has won, or that a dry run advises.
    pub settings: Settings,
}

/// One plan in a [`Report`].
#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    /// Its tasks, on one line.
    pub plan: String,
    /// The settings that produce it, on top of the original's.
    pub settings: Settings,
    /// What the cost model expected before it ran.
    pub predicted_records_per_s: Option<f64>,
    /// The same for the CPU.
    pub predicted_cores: Option<f64>,
    /// Absent if it did not run.
    pub measured: Option<Figures>,
    /// What it needs consent for.
    pub concerns: Vec<Concern>,
    /// What became of it.
    pub verdict: Verdict,
}

/// What became of a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The job had it before.
    Original,
    /// A dry run would have tried it.
    Advised,
    /// It was not tried, for lack of consent.
    NeedsConsent,
    /// The job did not take it.
    Refused,
    /// It ran, and did not win.
    Tried,
    /// It ran, and won.
    Winner,
}

/// How a search ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "ending", rename_all = "snake_case")]
pub enum Ending {
    /// No plan that the consent covers was expected to do better.
    NothingToTry,
    /// A dry run has plans to try.
    Advised,
    /// None won by more than the noise, and the original runs again.
    NoWinner,
    /// The winner runs.
    Won,
    /// Someone else re-planned the job meanwhile, and it is left as they made it.
    Overtaken,
    /// The search was cut short, and the original runs again.
    Abandoned {
        /// Why.
        cause: String,
    },
    /// The search was cut short, and the job did not take the original back.
    Stranded {
        /// Why it was cut short.
        cause: String,
        /// What the job answered.
        refusal: String,
        /// What would put the original back.
        undo: Settings,
    },
}

impl Ending {
    /// What went wrong, if the search did not come to its end.
    pub fn failure(&self) -> Option<String> {
        match self {
            Self::Overtaken => {
                Some("someone else has re-planned the job, so it is left as it is".into())
            }
            Self::Abandoned { cause } => Some(format!("{cause}\nThe old plan is back.")),
            Self::Stranded { cause, refusal, undo } => Some(format!(
                "{cause}\nThe old plan could not be put back: {refusal}\n\
                 If the job still runs, re-plan it with\n{}",
                flags(undo)
            )),
            _ => None,
        }
    }
}

impl Trial {
    pub(super) fn original(plan: String, figures: Figures) -> Self {
        Self {
            plan,
            settings: Settings::new(),
            predicted_records_per_s: None,
            predicted_cores: None,
            measured: Some(figures),
            concerns: Vec::new(),
            verdict: Verdict::Original,
        }
    }

    /// `basis` is the measurement that the proposal was predicted from.
    pub(super) fn predicted(proposal: &Proposal, basis: &Figures, verdict: Verdict) -> Self {
        Self {
            plan: proposal.plan.clone(),
            settings: proposal.settings.clone(),
            predicted_records_per_s: Some(proposal.throughput * basis.records_per_s),
            predicted_cores: Some(proposal.cpu * basis.cores),
            measured: None,
            concerns: proposal.concerns.clone(),
            verdict,
        }
    }

    fn row(&self) -> [String; 7] {
        let measured =
            |cell: fn(&Figures) -> String| self.measured.as_ref().map(cell).unwrap_or_default();
        let predicted = self.predicted_records_per_s.zip(self.predicted_cores);
        let verdict = match self.verdict {
            Verdict::Original => "old plan",
            Verdict::NeedsConsent => "needs consent",
            Verdict::Refused => "refused",
            Verdict::Winner => "winner",
            Verdict::Advised | Verdict::Tried => "",
        };
        [
            self.plan.clone(),
            predicted.map(|(rate, _)| count(rate.round())).unwrap_or_default(),
            measured(|it| {
                let noise = it.records_per_s_error / it.records_per_s.max(f64::MIN_POSITIVE);
                format!("{} ±{}", count(it.records_per_s.round()), percent(noise))
            }),
            measured(|it| it.latency_p99_ms.map_or("no queue".into(), millis)),
            predicted.map(|(_, cores)| format!("{cores:.2}")).unwrap_or_default(),
            measured(|it| format!("{:.2}", it.cores)),
            verdict.into(),
        ]
    }
}

impl Report {
    /// The words that would give consent to the withheld plan, with commas between.
    pub fn missing_consent(&self) -> Option<String> {
        let risks: BTreeSet<_> =
            self.withheld.as_ref()?.concerns.iter().map(|it| it.risk).collect();
        Some(risks.into_iter().map(|risk| risk.word()).collect::<Vec<_>>().join(","))
    }

    fn table(&self) -> String {
        let mut table = Table::new();
        table
            .load_style(comfy_table::presets::NOTHING)
            .set_header(["PLAN", "PREDICTED/S", "MEASURED/S", "P99", "PRED. CPU", "CPU", ""])
            .add_rows(self.trials.iter().chain(&self.withheld).map(Trial::row));
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if (1..6).contains(&index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.trim_fmt()
    }

    fn conclusion(&self) -> Option<String> {
        let measured = |verdict| self.trials.iter().rfind(|it| it.verdict == verdict)?.measured;
        Some(match self.ending {
            Ending::NothingToTry if self.withheld.is_some() => {
                "No other plan should do better, so nothing was tried.".into()
            }
            Ending::NothingToTry => "No plan should do better, so nothing was tried.".into(),
            Ending::NoWinner => "No plan won by more than the noise, so the old one stays.".into(),
            Ending::Advised => format!("The most promising plan is\n{}", flags(&self.settings)),
            Ending::Won => {
                let (old, new) = (measured(Verdict::Original)?, measured(Verdict::Winner)?);
                let gain = match self.goal {
                    Goal::Throughput => {
                        format!("is {:.2} times as fast", new.records_per_s / old.records_per_s)
                    }
                    Goal::LeastCpu => {
                        format!("takes {} less CPU", percent(1.0 - new.cores / old.cores))
                    }
                };
                format!(
                    "The winner {gain}. To make it permanent, start the job with\n{}",
                    flags(&self.settings)
                )
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let aim = match self.goal {
            Goal::Throughput => "the aim is throughput",
            Goal::LeastCpu => "the source is the limit, so the aim is the least CPU",
        };
        writeln!(f, "{} · {aim}\n\n{}", printable(&self.job), self.table())?;
        self.notes.iter().try_for_each(|note| writeln!(f, "\n{}", printable(note)))?;
        if let Some(withheld) = &self.withheld {
            writeln!(f, "\n{} needs consent:", withheld.plan)?;
            withheld
                .concerns
                .iter()
                .try_for_each(|it| writeln!(f, "  {}: {}", it.risk.word(), it.text))?;
        }
        self.conclusion().map_or(Ok(()), |conclusion| writeln!(f, "\n{conclusion}"))
    }
}

/// One flag a line, to be pasted into a shell.
fn flags(settings: &Settings) -> String {
    let lines =
        settings.iter().map(|(key, value)| format!("  {}", printable(&define_flag(key, value))));
    lines.collect::<Vec<_>>().join(" \\\n")
}
