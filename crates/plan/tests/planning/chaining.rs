use chainring_plan::{Chaining, Partitioning, Plan, ReasonCode, Settings, StreamGraph};
use insta::assert_snapshot;

use crate::support::*;

fn task_names(plan: &Plan) -> Vec<&str> {
    plan.tasks.iter().map(|task| task.name.as_str()).collect()
}

#[test]
fn an_edge_gives_every_rule_that_it_breaks() {
    let mut graph = classic();
    graph.chaining_disabled = Some(CALLED);
    graph.edges.push(graph.edges[1].clone());
    graph.edges[1].partitioning = stated(Partitioning::Rescale);
    graph.operators[1].chaining = stated(Chaining::Disabled);
    graph.operators[2].parallelism = stated(3usize);
    graph.operators[2].max_parallelism = stated(6usize);
    graph.operators[2].slot_sharing_group = stated("heavy");
    let mut explanation = planned(
        &graph,
        &[
            "pipeline.operator-chaining=false",
            "pipeline.operator-chaining.chain-operators-with-different-max-parallelism=false",
            "chainring.operator.map-b.chaining=start-new-chain",
        ],
    )
    .explain();
    explanation.edges = vec![explanation.edges.remove(1)];
    explanation.tasks.clear();
    explanation.warnings.clear();
    assert_snapshot!(shown(explanation), @r#"
    job: 4 operators in 0 tasks, 4 slots (1 default + 3 heavy)

    not chained: map-a → map-b · RESCALE
      chaining is off for the whole job
        from  env.disable_operator_chaining() (job.rs:2)
        from  pipeline.operator-chaining=false (-D)
        fix   remove env.disable_operator_chaining() and unset pipeline.operator-chaining
      map-b reads a union of 2 streams
        from  map (job.rs:1)
        fix   if it needs no union, give each stream its own map-b
      the stream is repartitioned
        from  .rescale() (job.rs:2)
        fix   remove .rescale()
      parallelism changes from 1 to 3
        from  parallelism.default=1 (default)
        from  .parallelism(3) (job.rs:2)
        fix   make them equal: -D chainring.operator.map-b.parallelism=1
      the slot sharing group changes from default to heavy
        from  .slot_sharing_group("heavy") (job.rs:2)
        fix   use one group: -D chainring.operator.map-b.slot-sharing-group=default
      map-a has chaining disabled
        from  .disable_chaining() (job.rs:2)
        fix   remove .disable_chaining(), or run with -D chainring.operator.map-a.chaining=default
      map-b starts a new chain
        from  chainring.operator.map-b.chaining=start-new-chain (-D)
        fix   run with -D chainring.operator.map-b.chaining=default
      max parallelism changes from unset to 6
        from  pipeline.max-parallelism unset (default)
        from  .max_parallelism(6) (job.rs:2)
        from  pipeline.operator-chaining.chain-operators-with-different-max-parallelism=false (-D)
        fix   make them equal, or run with -D pipeline.operator-chaining.chain-operators-with-different-max-parallelism=true
    "#);
}

#[test]
fn the_flags_that_reasons_suggest_chain_the_job() {
    let mut graph = classic();
    graph.operators[1].chaining = stated(Chaining::Disabled);
    graph.operators[2].parallelism = stated(1usize);
    graph.operators[2].slot_sharing_group = stated("heavy");
    let cut = planned(&graph, &["parallelism.default=2"]);
    assert_eq!(cut.tasks.len(), 4);

    let fixes = cut.edges.iter().flat_map(|edge| &edge.reasons).flat_map(|reason| &reason.fix);
    let mut definitions: Vec<_> = fixes.map(|fix| fix.split_once("-D ").unwrap().1).collect();
    definitions.push("parallelism.default=2");
    let mended = planned(&graph, &definitions);
    assert_eq!(task_names(&mended), ["Source: source -> map-a -> map-b -> sink: Writer"]);
}

#[test]
fn the_environment_beats_job_settings_and_operator_settings_beat_the_code() {
    let mut graph = line(&[("source", ""), ("map", "v1.2 a=b"), ("sink", "")]);
    graph.parallelism = stated(3usize);
    graph.operators[1].parallelism = stated(4usize);
    let definitions = ["parallelism.default=2", "chainring.operator.v1.2 a=b.parallelism=5"];
    let plan = planned(&graph, &definitions);
    assert_eq!(plan.operators().map(|op| op.parallelism).collect::<Vec<_>>(), [3, 5, 3]);

    graph.chaining_disabled = Some(CALLED);
    let plan = planned(&graph, &["pipeline.operator-chaining.enabled=true"]);
    assert_eq!(plan.edges[0].reasons[0].code, ReasonCode::ChainingDisabled);
}

#[test]
fn one_edge_is_joined_while_chaining_is_off_for_the_job() {
    let (mut graph, join) = (classic(), "chainring.operator.map-b.chaining=join");
    let joined = ["Source: source", "map-a -> map-b", "sink: Writer"];
    assert_eq!(task_names(&planned(&graph, &[join, "pipeline.operator-chaining=false"])), joined);
    graph.chaining_disabled = Some(CALLED);
    assert_eq!(task_names(&planned(&graph, &[join])), joined);
}

#[test]
fn an_edge_that_can_never_chain_offers_no_fix() {
    let graph = line(&[("source", ""), ("window", "")]);
    let plan = planned(&graph, &["chainring.operator.window.parallelism=4"]);
    let reasons: Vec<_> = plan.edges[0].reasons.iter().map(|it| (it.code, &it.fix)).collect();
    assert_eq!(reasons, [(ReasonCode::KeyBy, &None), (ReasonCode::Parallelism, &None)]);
}

#[test]
fn a_timestamp_assigner_follows_its_first_upstream() {
    let mut graph = line(&[("source", "a")]);
    let b = add(&mut graph, "source", "b", &[]);
    let timestamps = add(&mut graph, "timestamps", "", &[b, 0]);
    graph.operators[timestamps].scaling = chainring_plan::Scaling::Inherited;
    let plan = planned(&graph, &["chainring.operator.b.parallelism=7"]);
    assert_eq!(plan.operator(timestamps).parallelism, 7);
}

#[test]
fn indices_survive_a_dropped_source() {
    let mut graph = line(&[("source", "unused")]);
    let source = add(&mut graph, "source", "used", &[]);
    let sink = add(&mut graph, "sink", "", &[source]);
    let plan = planned(&graph, &[]);
    assert_eq!(plan.operators().map(|op| op.index).collect::<Vec<_>>(), [source, sink]);
    assert_eq!(plan.tasks[0].operators, [source, sink]);
    assert_eq!(plan.operator(sink).name, "sink");
}

#[test]
fn a_very_long_chain_needs_no_deep_stack() {
    let mut graph = line(&[("source", "")]);
    for previous in 0..20_000 {
        add(&mut graph, "map", "", &[previous]);
    }
    let plan = planned(&graph, &[]);
    assert_eq!(plan.tasks.len(), 1);
    assert!(plan.tasks[0].name.ends_with("map-19999 -> map-20000"));
    assert_eq!(plan.explain().to_string().lines().count(), 3 + 20_001);
}

#[test]
fn plans_can_cross_threads() {
    fn check<T: Clone + Send + Sync + 'static>() {}
    check::<(Plan, Settings, StreamGraph)>();
}
