//! Which sources keep pace with each other: those whose records wait for a common watermark.

use std::collections::HashMap;

use chainring_chain::time::AlignmentHandle;
use chainring_plan::{Plan, Role};

/// A handle for each subtask of each source.
pub(super) fn by_source(plan: &Plan) -> HashMap<usize, Vec<AlignmentHandle>> {
    let mut awaited = vec![false; plan.operators().last().map_or(0, |it| it.index + 1)];
    plan.operators().for_each(|it| awaited[it.index] = it.declared.waits_for_watermarks());
    let mut leaders: Vec<usize> = (0..awaited.len()).collect();
    // Edges are in the order of their consumers, so this goes upstream.
    for edge in plan.edges.iter().rev() {
        if awaited[edge.to] {
            awaited[edge.from] = true;
            let joined = leader(&leaders, edge.from);
            leaders[joined] = leader(&leaders, edge.to);
        }
    }

    let mut groups = HashMap::<usize, Vec<_>>::new();
    for source in plan.operators().filter(|operator| operator.declared.role() == Role::Source) {
        groups.entry(leader(&leaders, source.index)).or_default().push(source);
    }
    let mut handles = HashMap::new();
    for (leader, sources) in groups {
        let size = sources.iter().map(|source| source.parallelism).sum();
        let mut group = AlignmentHandle::group(size, awaited[leader]);
        for source in sources {
            handles.insert(source.index, group.by_ref().take(source.parallelism).collect());
        }
    }
    handles
}

fn leader(leaders: &[usize], mut operator: usize) -> usize {
    while leaders[operator] != operator {
        operator = leaders[operator];
    }
    operator
}
