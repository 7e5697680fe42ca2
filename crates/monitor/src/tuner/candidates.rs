//! Generates the layouts to estimate: chains with a few cuts, each with ever wider bottlenecks.

use std::collections::HashSet;

use super::cost::{Estimate, Model};
use super::layout::{Graph, Layout, Link};

/// Cuts are chosen among this many edges, those beside the costliest operators.
const EDGES: usize = 10;
const CUTS: u32 = 4;

/// Layouts with their estimates. No task is widened beyond `widest`.
pub(super) fn all(graph: &Graph, model: &Model, widest: usize) -> Vec<(Layout, Estimate)> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for chained in chainings(graph, model) {
        let groups = ParallelismGroups::of(graph, &chained);
        for parallelism in groups.starts(graph) {
            let mut layout = Layout { parallelism, chained: chained.clone() };
            while seen.insert(layout.clone()) {
                let estimate = model.estimate(&layout);
                found.push((layout.clone(), estimate));
                let Some(head) = estimate.bottleneck else { break };
                groups.widen(graph, head, widest, &mut layout);
            }
        }
    }
    found
}

/// Choices of chained edges: the current one, and everything chained except for a few cuts.
fn chainings(graph: &Graph, model: &Model) -> Vec<Vec<bool>> {
    let joined: Vec<_> = graph.links.iter().map(Link::can_chain).collect();
    let mut free: Vec<_> = graph.links.iter().filter(|link| joined[link.index]).collect();
    let weight = |link: &Link| model.weight(link.from).max(model.weight(link.to));
    free.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    free.truncate(EDGES);

    let choices = (0..1u32 << free.len()).filter(|cuts| cuts.count_ones() <= CUTS);
    let with_cuts = |cuts: u32| {
        let mut chained = joined.clone();
        (0..).zip(&free).for_each(|(bit, link)| chained[link.index] = cuts >> bit & 1 == 0);
        chained
    };
    [graph.current.chained.clone()].into_iter().chain(choices.map(with_cuts)).collect()
}

/// The sets of operators that must share a parallelism: chains, and chains joined by `.forward()`.
struct ParallelismGroups(Vec<Vec<usize>>);

impl ParallelismGroups {
    fn of(graph: &Graph, chained: &[bool]) -> Self {
        let mut leaders = graph.heads(chained);
        for link in graph.links.iter().filter(|link| link.planned.forward_only) {
            let (kept, merged) = (leaders[link.from], leaders[link.to]);
            leaders.iter_mut().filter(|it| **it == merged).for_each(|it| *it = kept);
        }
        let mut groups = vec![Vec::new(); leaders.len()];
        leaders.into_iter().enumerate().for_each(|(member, leader)| groups[leader].push(member));
        groups.retain(|group| !group.is_empty());
        Self(groups)
    }

    /// The parallelisms to start from: each group at its minimum, at its first operator's, and at
    /// its widest operator's. There are none if the bounds within a group conflict.
    fn starts(&self, graph: &Graph) -> Vec<Vec<usize>> {
        let now = &graph.current.parallelism;
        let start = |wish: &dyn Fn(&[usize]) -> usize| {
            let mut parallelism = now.clone();
            for group in &self.0 {
                let (least, most) = bounds(graph, group);
                let width = (least <= most).then(|| wish(group).clamp(least, most))?;
                group.iter().for_each(|&member| parallelism[member] = width);
            }
            Some(parallelism)
        };
        let widest = |group: &[usize]| group.iter().map(|&it| now[it]).fold(1, usize::max);
        [start(&|_| 1), start(&|group| now[group[0]]), start(&widest)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Raises the parallelism of an operator's group, if its bounds allow.
    fn widen(&self, graph: &Graph, operator: usize, widest: usize, layout: &mut Layout) {
        let group =
            self.0.iter().find(|group| group.contains(&operator)).expect("each is in a group");
        let splits = group.iter().filter_map(|&it| graph.picture.operators[it].split_count).max();
        let most =
            bounds(graph, group).1.min(widest).min(splits.map_or(usize::MAX, |it| it as usize));
        let now = layout.parallelism[operator];
        let wider = (now + now.div_ceil(8)).min(most).max(now);
        group.iter().for_each(|&member| layout.parallelism[member] = wider);
    }
}

fn bounds(graph: &Graph, group: &[usize]) -> (usize, usize) {
    let each = group.iter().map(|&member| graph.bounds(member));
    each.fold((1, usize::MAX), |all, one| (all.0.max(one.0), all.1.min(one.1)))
}
