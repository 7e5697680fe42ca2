//! The cost model: what the job's records cost now, and what they would cost under another layout.
//!
//! A cost is the number of threads kept busy at the measured throughput. That includes every
//! selectivity, since an operator behind a filter was measured on what the filter lets through. A
//! job can speed up until its busiest subtask, or the machine, is saturated.

use chainring_plan::Partitioning;

use super::layout::{Graph, Layout, Link};
use crate::picture::Operator;

/// Seconds to move one record through an exchange, where none has been measured.
const SECONDS_PER_RECORD: f64 = 10e-9;
/// Seconds to wake the reader of an exchange.
const SECONDS_PER_WAKE_UP: f64 = 10e-6;
/// A reader is woken about this often in a second at most, as records then come in batches.
const WAKE_UPS_PER_S: f64 = 1000.0;
/// Waiting for less than this fraction of an operator's time is put down to the OS scheduler.
const LEAST_WAITING: f64 = 0.2;

/// What a layout is expected to do.
#[derive(Debug, Clone, Copy)]
pub(super) struct Estimate {
    /// How many times the measured throughput it could take, given the input.
    pub capacity: f64,
    /// The cores that it keeps busy at the measured throughput.
    pub cpu: f64,
    /// The head of the task that saturates first, unless the machine's cores do.
    pub bottleneck: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct OperatorCost {
    computing: f64,
    waiting: f64,
}

#[derive(Clone, Copy, Default)]
struct ExchangeCost {
    sending: f64,
    receiving: f64,
}

pub(super) struct Model<'a> {
    graph: &'a Graph<'a>,
    cores: f64,
    operators: Vec<OperatorCost>,
    /// Of the edges that are exchanges now.
    exchanges: Vec<Option<ExchangeCost>>,
}

impl<'a> Model<'a> {
    pub fn fit(graph: &'a Graph<'a>) -> Self {
        let cores = graph.picture.machine.map_or(1, |machine| machine.cores.max(1)) as f64;
        let operators = graph.picture.operators.iter().map(operator_cost).collect();
        let mut model = Self { graph, cores, operators, exchanges: vec![None; graph.links.len()] };
        (0..graph.picture.tasks.len()).for_each(|task| model.fit_exchanges(task));
        model
    }

    /// Divides a task's exact CPU time between its operators, whose times are only sampled, and the
    /// exchanges at its ends.
    fn fit_exchanges(&mut self, task: usize) {
        let Graph { picture, operators, links, .. } = self.graph;
        let (figures, width) = (&picture.tasks[task].total, picture.tasks[task].parallelism as f64);
        let members = || (0..operators.len()).filter(|&it| operators[it].task == task);
        let exchanges = || links.iter().filter(|link| !link.planned.chained);

        let (cpu, queued) = (figures.cpu.unwrap_or(0.0), figures.run_queue.unwrap_or(0.0));
        let on_core = if cpu > 0.0 { cpu / (cpu + queued) } else { 1.0 };
        let mut sending = 0.0;
        for link in exchanges().filter(|link| operators[link.from].task == task) {
            let cost = picture.edges[link.index].exchange_cost.unwrap_or(0.0) * width * on_core;
            self.exchanges[link.index].get_or_insert_default().sending = cost;
            sending += cost;
        }

        let computing: f64 = members().map(|it| self.operators[it].computing).sum();
        let inputs: Vec<_> = exchanges().filter(|link| operators[link.to].task == task).collect();
        let left = (cpu * width - sending).max(0.0);
        if left > 0.0 && computing > 0.0 && (computing > left || inputs.is_empty()) {
            members().for_each(|it| self.operators[it].computing *= left / computing);
        }
        let records: f64 = inputs.iter().map(|link| self.rate(link)).sum();
        for link in inputs {
            let share = if records > 0.0 { self.rate(link) / records } else { 0.0 };
            self.exchanges[link.index].get_or_insert_default().receiving =
                (left - computing).max(0.0) * share;
        }
    }

    pub fn estimate(&self, layout: &Layout) -> Estimate {
        let (heads, shares) = (self.graph.heads(&layout.chained), self.busiest_shares(layout));
        let mut loads = vec![0.0; heads.len()];
        let mut cpu = 0.0;
        for (cost, &head) in self.operators.iter().zip(&heads) {
            loads[head] += (cost.computing + cost.waiting) * shares[head];
            cpu += cost.computing;
        }
        for link in self.graph.links.iter().filter(|link| !layout.chained[link.index]) {
            let ExchangeCost { sending, receiving } = self.exchange(link, layout);
            loads[heads[link.from]] += sending * shares[link.from];
            loads[link.to] += receiving * shares[link.to];
            cpu += sending + receiving;
        }
        let fullest = loads.into_iter().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let (head, load) = fullest.unwrap_or_default();
        let machine = cpu / self.cores;
        Estimate {
            capacity: 1.0 / load.max(machine),
            cpu,
            bottleneck: (load > machine).then_some(head),
        }
    }

    /// The time that an operator takes, in threads.
    pub fn weight(&self, operator: usize) -> f64 {
        self.operators[operator].computing + self.operators[operator].waiting
    }

    fn rate(&self, link: &Link) -> f64 {
        self.graph.picture.edges[link.index].records_per_s.unwrap_or(0.0)
    }

    /// The measured cost, adjusted to the number of readers, or else the usual one.
    fn exchange(&self, link: &Link, layout: &Layout) -> ExchangeCost {
        let rate = self.rate(link);
        let usual = |layout: &Layout| {
            let wake_ups = rate.min(WAKE_UPS_PER_S * layout.parallelism[link.to] as f64);
            rate * SECONDS_PER_RECORD + wake_ups * SECONDS_PER_WAKE_UP
        };
        match self.exchanges[link.index] {
            Some(ExchangeCost { sending, receiving }) if rate > 0.0 => {
                let factor = usual(layout) / usual(&self.graph.current);
                ExchangeCost { sending: sending * factor, receiving: receiving * factor }
            }
            _ => ExchangeCost { sending: usual(layout) / 2.0, receiving: usual(layout) / 2.0 },
        }
    }

    /// For each operator, the part of its records that its busiest subtask gets.
    fn busiest_shares(&self, layout: &Layout) -> Vec<f64> {
        let mut shares = Vec::<f64>::with_capacity(layout.parallelism.len());
        for (index, operator) in self.graph.picture.operators.iter().enumerate() {
            let width = layout.parallelism[index];
            let even = 1.0 / width as f64;
            let measured = || {
                measured_share(operator).filter(|_| width == self.graph.current.parallelism[index])
            };
            let over = |link: &Link| match link.strategy(layout) {
                Partitioning::Forward => shares[link.from],
                Partitioning::Rebalance | Partitioning::Shuffle => even,
                Partitioning::Rescale => {
                    shares[link.from] * layout.parallelism[link.from] as f64 * even
                }
                Partitioning::Hash => measured().unwrap_or_else(|| {
                    let hottest = self.graph.picture.edges[link.index].hot_keys.first();
                    hottest.map_or(even, |key| key.share + (1.0 - key.share) * even)
                }),
                Partitioning::Global => 1.0,
                _ => measured().unwrap_or(even),
            };
            let share = match self.graph.inputs(index) {
                [] => measured().unwrap_or_else(|| {
                    let splits = operator.split_count.unwrap_or(1).max(1);
                    splits.div_ceil(width as u64) as f64 / splits as f64
                }),
                inputs => inputs.iter().map(over).fold(even, f64::max),
            };
            shares.push(share.min(1.0));
        }
        shares
    }
}

fn operator_cost(operator: &Operator) -> OperatorCost {
    let (time, width) = (operator.total.time.unwrap_or_default(), operator.subtasks.len() as f64);
    let waits = time.waiting >= LEAST_WAITING * (time.computing + time.waiting);
    OperatorCost {
        computing: time.computing * width,
        waiting: if waits { time.waiting * width } else { 0.0 },
    }
}

fn measured_share(operator: &Operator) -> Option<f64> {
    let rates = || operator.subtasks.iter().map(|it| it.records_in_per_s);
    let all: f64 = rates().sum();
    (all > 0.0).then(|| rates().fold(0.0, f64::max) / all)
}
