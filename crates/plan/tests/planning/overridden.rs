use chainring_plan::{Category, StreamGraph, overridden, plan};

use crate::support::*;

/// What is said against the last of these re-plans. Each is a list of `key=value`, in which `@`
/// stands for `chainring.operator.`.
fn verdict(graph: &StreamGraph, replans: &[&str]) -> String {
    let (mut before, mut verdict) = (planned(graph, &[]), None);
    for replan in replans {
        let mut settings = before.settings.clone();
        for definition in replan.replace('@', "chainring.operator.").split(' ') {
            let (key, value) = definition.split_once('=').unwrap();
            settings.replan(key, value).unwrap();
        }
        let after = plan(graph, &settings).unwrap();
        verdict = overridden(graph, &before, &after);
        before = after;
    }
    shown(verdict.unwrap_or_default())
}

fn check(graph: &StreamGraph, cases: &[(&[&str], &str)]) {
    for (replans, expected) in cases {
        let found = verdict(graph, replans);
        assert!(
            found.contains(expected) && found.is_empty() == expected.is_empty(),
            "{replans:?}: {found}"
        );
    }
}

#[test]
fn a_setting_that_loses_to_the_environment_is_reported_with_the_call() {
    let mut graph = classic();
    (graph.chaining_disabled, graph.parallelism) = (Some(CALLED), stated(2usize));
    let chaining_off = "pipeline.operator-chaining.enabled=true would have no effect: \
                        env.disable_operator_chaining() (job.rs:2) overrides it";
    check(
        &graph,
        &[
            (&["pipeline.operator-chaining=true"], chaining_off),
            (&["parallelism.default=3"], "env.parallelism(2) (job.rs:2) overrides it"),
            (&["parallelism.default=3 @sink.parallelism=1"], "env.parallelism(2)"),
            (&["@map-b.chaining=default"], "use -D chainring.operator.map-b.chaining=join"),
            (&["parallelism.default=2 pipeline.operator-chaining=false"], ""),
            (&["@map-b.chaining=join"], ""),
            (&["@map-b.chaining=join", "@map-b.chaining=default"], ""),
            (&["@map-b.chaining=join", "@map-b.chaining=default", "@map-b.chaining=default"], ""),
        ],
    );
}

#[test]
fn a_replan_that_other_rules_undo_is_reported_and_one_that_repeats_what_holds_is_not() {
    let mut graph = line(&[("source", ""), ("window", ""), ("map", ""), ("sink", "")]);
    graph.operators[3].category = Category::KeyedSink;
    let own = "@source.parallelism=1 @window.parallelism=1 @map.parallelism=1 @sink.parallelism=1";
    check(
        &graph,
        &[
            (&["@window.chaining=join"], "window keeps state by key"),
            (&["@source.chaining=join"], "a source always starts a chain"),
            (&["@map.parallelism=4"], "map cannot be wider than its input, since sink needs"),
            (&[own, "parallelism.default=3"], "every operator's parallelism"),
            (&[own], ""),
            (&["@map.parallelism=4 @window.parallelism=4"], ""),
            (&["@map.chaining=join @sink.chaining=default @window.chaining=start-new-chain"], ""),
            (&["parallelism.default=3", "parallelism.default=3"], ""),
            (&["@map.parallelism=4 @sink.parallelism=2", "@map.parallelism=4"], ""),
            (&["@map.parallelism=4 @sink.parallelism=2", "@map.parallelism="], ""),
        ],
    );
}
