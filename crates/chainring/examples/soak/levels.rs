//! Whether what the job uses is level, by its medians in calm stretches under one plan.

use crate::sample::Sample;
use crate::verdict::Verdict;

type Figure = fn(&Sample) -> f64;

/// A later median may be the first times the factor, plus the allowance.
const LIMITS: [(&str, Figure, f64, f64); 8] = [
    ("resident memory, MiB", |it| it.resident, 1.25, 0.0),
    ("open files", |it| it.open_files, 1.25, 0.0),
    ("threads", |it| it.threads, 1.0, 4.0),
    // Merging makes these three rise and fall.
    ("state, MiB", |it| it.state, 1.5, 0.0),
    ("local disk, MiB", |it| it.local_disk, 1.5, 0.0),
    ("checkpoint storage, MiB", |it| it.checkpoint_storage, 1.5, 0.0),
    ("staged output, MiB", |it| it.staged, 1.5, 1.0),
    // Other work on the machine slows a checkpoint in proportion.
    ("checkpoint ms / load", |it| it.checkpoint_ms / it.load.max(1.0), 2.0, 50.0),
];

/// The stretches are early in the first process, at its end, and at the end of the run.
pub fn check(stretches: &[Vec<Sample>; 3], all: &[Sample], verdict: &mut Verdict) {
    let row = |name: &str, figure: Figure| {
        let [early, old, last] = stretches.each_ref().map(|samples| median(samples, figure));
        let peak = all.iter().map(figure).fold(0.0, f64::max);
        (format!("{name:<24}{early:>9.1}{old:>9.1}{last:>9.1}{peak:>9.1}"), [early, old, last])
    };
    println!("{:32}{:>9}{:>9}{:>9}{:>9}{:>9}", "", "early", "old", "last", "peak", "limit");
    for (name, figure, factor, allowance) in LIMITS {
        let (row, [early, old, last]) = row(name, figure);
        let limit = early * factor + allowance;
        verdict.check(old <= limit && last <= limit, format!("{row}{limit:>9.1}"));
    }
    println!("{:8}{}", "", row("checkpoint ms", |it| it.checkpoint_ms).0);
    println!("{:8}{}", "", row("load for each core", |it| it.load).0);
}

/// Not a number if there are no samples, which fails every comparison.
pub fn median(samples: &[Sample], figure: Figure) -> f64 {
    let mut values: Vec<_> = samples.iter().map(figure).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
