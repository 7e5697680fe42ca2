//! Runs contenders in alternation, and prints what they measured as a Markdown table.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use comfy_table::presets::ASCII_MARKDOWN;
use serde_json::{Map, Value};

/// What a run prints beside its figures.
const NOT_FIGURES: [&str; 12] = [
    "query",
    "mode",
    "events",
    "workload",
    "records",
    "parallelism",
    "keys",
    "backend",
    "object_reuse",
    "seconds",
    "rows",
    "checksum",
];

/// Contenders that are compared with the first.
pub struct Group {
    pub name: String,
    pub contenders: Vec<Contender>,
    /// Whether those with the same number of records must give the same rows and checksum.
    pub same_results: bool,
}

pub struct Contender {
    label: String,
    command: Command,
    runs: Vec<Map<String, Value>>,
}

impl Contender {
    pub fn new(label: &str, command: Command) -> Self {
        Self { label: label.to_owned(), command, runs: Vec::new() }
    }

    fn run(&mut self) -> Result<()> {
        let output = self.command.output().with_context(|| format!("{:?}", self.command))?;
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "{:?} failed:\n{stderr}", self.command);
        let line = stdout.lines().last().unwrap_or_default();
        eprintln!("{}: {line}", self.label);
        self.runs.push(serde_json::from_str(line)?);
        Ok(())
    }

    /// A figure of each run, rising.
    fn sorted(&self, figure: impl Fn(&Map<String, Value>) -> Option<f64>) -> Vec<f64> {
        let mut values: Vec<f64> = self.runs.iter().filter_map(figure).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    fn millions_a_second(&self) -> Vec<f64> {
        self.sorted(|run| Some(size(run)?.as_f64()? / run.get("seconds")?.as_f64()? / 1e6))
    }
}

impl Group {
    /// The last contender's throughput, as a multiple of the best of the others'.
    #[cfg(feature = "sql")]
    pub fn lead_of_last(&self) -> Option<f64> {
        let mut rates = self.contenders.iter().filter_map(|it| median(&it.millions_a_second()));
        Some(rates.next_back()? / rates.reduce(f64::max)?)
    }

    pub fn run_round(&mut self) -> Result<()> {
        self.contenders.iter_mut().try_for_each(Contender::run)?;
        let runs = || self.contenders.iter().flat_map(|it| &it.runs).filter(|_| self.same_results);
        for run in runs() {
            let first = runs().find(|it| size(it) == size(run)).unwrap_or(run);
            let agree = ["rows", "checksum"].iter().all(|field| first[*field] == run[*field]);
            ensure!(agree, "{}: the results differ:\n{first:?}\n{run:?}", self.name);
        }
        Ok(())
    }
}

/// Nexmark calls its records events.
fn size(run: &Map<String, Value>) -> Option<&Value> {
    run.get("records").or(run.get("events"))
}

fn median(sorted: &[f64]) -> Option<f64> {
    let above = sorted.get(sorted.len() / 2)?;
    Some(above.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// Three significant digits, or all before the point.
fn rounded(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.abs().max(1e-3).log10().floor()).max(0.0) as usize)
}

fn with_spread(sorted: &[f64]) -> String {
    match (median(sorted), sorted) {
        (Some(median), [low, .., high]) => {
            format!("{} ({} to {})", rounded(median), rounded(*low), rounded(*high))
        }
        (median, _) => median.map(rounded).unwrap_or_default(),
    }
}

pub fn render(groups: &[Group]) -> String {
    let runs = || groups.iter().flat_map(|group| &group.contenders).flat_map(|it| &it.runs);
    let figures: BTreeSet<&str> = runs().flat_map(Map::keys).map(String::as_str).collect();
    let is_throughput = figures.contains("seconds");
    let figures: Vec<&str> = figures.into_iter().filter(|it| !NOT_FIGURES.contains(it)).collect();
    let rates = ["million records/s", "ratio"].into_iter().filter(|_| is_throughput);

    let mut table = comfy_table::Table::new();
    table.load_style(ASCII_MARKDOWN);
    table.set_header(["", ""].into_iter().chain(rates).chain(figures.iter().copied()));
    for Group { name, contenders, .. } in groups {
        let base = contenders.first().and_then(|first| median(&first.millions_a_second()));
        for (place, contender) in contenders.iter().enumerate() {
            let mut row = vec![
                if place == 0 { name.clone() } else { String::new() },
                contender.label.clone(),
            ];
            if is_throughput {
                let rates = contender.millions_a_second();
                let ratio = median(&rates).zip(base).map(|(rate, base)| rounded(rate / base));
                row.extend([with_spread(&rates), ratio.unwrap_or_default()]);
            }
            let cell = |name: &&str| with_spread(&contender.sorted(|run| run.get(*name)?.as_f64()));
            table.add_row(row.into_iter().chain(figures.iter().map(cell)));
        }
    }
    table.to_string()
}
