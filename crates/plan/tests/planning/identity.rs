use chainring_plan::{IdForm, StreamGraph};

use crate::support::*;

/// The ids of the stateful operators.
fn ids(graph: &StreamGraph, definitions: &[&str]) -> Vec<String> {
    let plan = planned(graph, definitions);
    plan.operators().filter(|op| op.declared.state.is_some()).map(|op| op.id.to_string()).collect()
}

#[test]
fn made_up_names_give_way_to_given_ones() {
    let graph = line(&[
        ("source", ""),
        ("map", ""),
        ("map", ""),
        ("filter", "map-2"),
        ("map", "x"),
        ("map", "x"),
    ]);
    let names: Vec<_> = planned(&graph, &[]).operators().map(|op| op.name.clone()).collect();
    assert_eq!(names, ["source", "map", "map-3", "map-2", "x", "x-2"]);
}

#[test]
fn an_id_is_the_uid_else_a_unique_name_else_the_position() {
    let names = ["a", "b", "twin", "twin", ""];
    let mut graph = line(&[&[("source", "")], &names.map(|name| ("window", name))[..]].concat());
    graph.operators[1].uid = stated("pinned");
    assert_eq!(ids(&graph, &[]), ["pinned", "b", "window#3", "window#4", "window#5"]);
    let forms: Vec<_> = planned(&graph, &[]).operators().map(|op| op.id.form).collect();
    assert_eq!(forms[..4], [IdForm::Stateless, IdForm::Uid, IdForm::Name, IdForm::Position]);
}

#[test]
fn chaining_parallelism_and_stateless_operators_move_no_id() {
    let before = line(&[("source", ""), ("window", "sum"), ("window", "")]);
    let after =
        line(&[("source", ""), ("map", "sum"), ("window", "sum"), ("map", ""), ("window", "")]);
    let replanned = ["parallelism.default=5", "pipeline.operator-chaining.enabled=false"];
    assert_eq!(ids(&before, &[]), ids(&after, &replanned));
}

#[test]
fn a_uid_can_claim_an_id_of_another_form() {
    let mut graph = line(&[("source", ""), ("window", ""), ("window", "sum"), ("window", "")]);
    graph.operators[3].uid = stated("window#1");
    assert_eq!(ids(&graph, &[]), ["window#1-2", "sum", "window#1"]);
    graph.operators[3].uid = stated("sum");
    assert_eq!(ids(&graph, &[]), ["window#1", "window#2", "sum"]);
}

#[test]
fn key_groups_are_the_operators_own_however_it_is_chained() {
    let mut graph = line(&[("source", ""), ("window", ""), ("map", ""), ("window_all", "")]);
    graph.operators[1].max_parallelism = stated(16usize);
    let key_groups = |definition| -> Vec<_> {
        planned(&graph, &[definition]).operators().map(|op| op.key_groups).collect()
    };
    assert_eq!(key_groups("parallelism.default=9"), [128, 16, 128, 1]);
    assert_eq!(key_groups("pipeline.operator-chaining.enabled=false"), [128, 16, 128, 1]);
    assert_eq!(key_groups("pipeline.max-parallelism=720"), [720, 16, 720, 1]);
}
