use chainring_plan::Partitioning::{self, *};
use chainring_plan::{Plan, StreamGraph};

use crate::support::*;

/// The graph, with a key on the sink that ends it.
fn keyed(mut graph: StreamGraph) -> StreamGraph {
    graph.operators.last_mut().unwrap().category = chainring_plan::Category::KeyedSink;
    graph
}

fn routes(plan: &Plan) -> Vec<Partitioning> {
    plan.edges.iter().map(|edge| edge.strategy).collect()
}

fn widths(plan: &Plan) -> Vec<usize> {
    plan.operators().map(|operator| operator.parallelism).collect()
}

#[test]
fn a_sink_with_a_key_stays_chained_where_records_only_go_forward() {
    let graph = keyed(line(&[("source", ""), ("window", ""), ("map", ""), ("sink", "")]));
    let plan = planned(&graph, &["parallelism.default=4"]);
    assert!(plan.edges[1..].iter().all(|edge| edge.chained));
    assert_eq!(planned(&keyed(classic()), &["parallelism.default=4"]).tasks.len(), 1);
}

#[test]
fn records_that_would_be_dealt_out_to_a_sink_with_a_key_go_by_that_key() {
    let wider = ["parallelism.default=2", "chainring.operator.sink.parallelism=3"];
    for (call, expected) in [
        (None, Hash),
        (Some(Rebalance), Hash),
        (Some(Shuffle), Hash),
        (Some(Rescale), Hash),
        (Some(Custom), Custom),
        (Some(Global), Global),
    ] {
        let mut graph = keyed(line(&[("source", ""), ("sink", "")]));
        graph.edges[0].partitioning = call.and_then(stated);
        assert_eq!(routes(&planned(&graph, &wider)), [expected], "{call:?}");
    }
}

#[test]
fn the_streams_of_a_union_bring_a_key_to_one_subtask_of_the_sink() {
    let mut graph = StreamGraph::default();
    let sources = ["a", "b"].map(|name| add(&mut graph, "source", name, &[]));
    add(&mut graph, "sink", "", &sources);
    assert_eq!(routes(&planned(&keyed(graph), &["parallelism.default=2"])), [Hash; 2]);
}

const ONE_TO_FOUR: [&str; 2] = ["parallelism.default=4", "chainring.operator.source.parallelism=1"];

#[test]
fn operators_on_the_way_are_no_wider_than_their_input_and_the_plan_says_so() {
    let plan = planned(&keyed(classic()), &ONE_TO_FOUR);
    assert_eq!((widths(&plan), routes(&plan)), (vec![1, 1, 1, 4], vec![Forward, Forward, Hash]));
    let [warning] = &plan.warnings[..] else { panic!("{:?}", plan.warnings) };
    assert_eq!(
        warning.message,
        "map-a has parallelism 1 like its input, not 4, since sink needs the records of each key \
         in order"
    );
    assert_eq!(warning.fix, "to run it wider, call .key_by() straight before map-a");
}

#[test]
fn each_subtask_on_the_way_sends_to_only_one() {
    let mut graph = keyed(classic());
    graph.edges[0].partitioning = stated(Rebalance);
    let plan =
        planned(&graph, &["parallelism.default=4", "chainring.operator.map-b.parallelism=3"]);
    assert_eq!((widths(&plan), routes(&plan)), (vec![4, 4, 3, 4], vec![Rescale, Rescale, Hash]));
}

#[test]
fn another_branch_keeps_its_width_unless_it_must_go_forward() {
    let mut graph = keyed(classic());
    add(&mut graph, "sink", "free", &[1]);
    add(&mut graph, "sink", "forward", &[1]);
    graph.edges[4].partitioning = stated(Forward);
    assert_eq!(widths(&planned(&graph, &ONE_TO_FOUR)), [1, 1, 1, 4, 4, 1]);
}

#[test]
fn keyed_state_gives_records_a_new_order_so_all_before_it_is_left_alone() {
    let mut graph = keyed(line(&[("source", ""), ("map", ""), ("window", ""), ("sink", "")]));
    assert_eq!(widths(&planned(&graph, &ONE_TO_FOUR)), [1, 4, 4, 4]);
    graph.operators[2].state = None;
    assert_eq!(widths(&planned(&graph, &ONE_TO_FOUR)), [1, 1, 4, 4]);
}
