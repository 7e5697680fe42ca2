use chainring_plan::{Chaining, Explanation, ReasonCode};
use insta::assert_snapshot;

use crate::support::*;

fn orders() -> Explanation {
    let mut graph =
        line(&[("source", "orders"), ("map", "parse"), ("window", "revenue"), ("sink", "report")]);
    graph.name = Some("revenue".to_owned());
    let redact = add(&mut graph, "map", "redact", &[1]);
    graph.edges.last_mut().unwrap().side_output = Some("bad");
    add(&mut graph, "sink", "rejects", &[redact]);
    add(&mut graph, "sink", "生データ", &[1]);
    graph.operators[3].parallelism = stated(1usize);
    graph.operators[3].slot_sharing_group = stated("io");
    planned(&graph, &["parallelism.default=2"]).explain()
}

fn keyed_pair() -> Explanation {
    planned(&line(&[("source", "in"), ("window", "sum")]), &["pipeline.name=pair"]).explain()
}

#[test]
fn text() {
    assert_snapshot!(shown(orders()), @r#"
    revenue: 7 operators in 3 tasks, 3 slots (2 default + 1 io)

    task 1 · parallelism 2 · group default
      orders           source  job.rs:1
      parse            map     job.rs:1
      ├─ redact [bad]  map     job.rs:1
      │  rejects       sink    job.rs:1
      └─ 生データ      sink    job.rs:1

    task 2 · parallelism 2 · group default
      revenue          window  job.rs:1

    task 3 · parallelism 1 · group io
      report           sink    job.rs:1

    cannot chain: parse → revenue · HASH
      revenue keeps state by key, so records are exchanged by key
        from  .key_by() (job.rs:2)

    not chained: revenue → report · REBALANCE
      parallelism changes from 2 to 1
        from  parallelism.default=2 (-D)
        from  .parallelism(1) (job.rs:2)
        fix   make them equal: -D chainring.operator.report.parallelism=2
      the slot sharing group changes from default to io
        from  .slot_sharing_group("io") (job.rs:2)
        fix   use one group: -D chainring.operator.report.slot-sharing-group=default
    "#);
}

#[test]
fn dot() {
    assert_snapshot!(keyed_pair().to_dot(), @r#"
    digraph plan {
      label="pair";
      labelloc=t;
      rankdir=LR;
      node [shape=box, style=rounded];
      subgraph cluster_0 {
        label="task 1 · parallelism 1";
        n0 [label="in"];
      }
      subgraph cluster_1 {
        label="task 2 · parallelism 1";
        n1 [label="sum"];
      }
      n0 -> n1 [style=dashed, label="HASH\nsum keeps state by key, so records are exchanged by key"];
    }
    "#);
}

/// The format is a promise: this snapshot may gain fields, and must lose none.
#[test]
fn json() {
    assert_snapshot!(shown(keyed_pair().to_json()), @r#"
    {
      "job": "pair",
      "operators": [
        {
          "name": "in",
          "id": "in",
          "id_form": "stateless",
          "kind": "source",
          "role": "source",
          "location": "job.rs:1",
          "parallelism": 1,
          "non_parallel": false,
          "slot_sharing_group": "default",
          "task": 0
        },
        {
          "name": "sum",
          "id": "sum",
          "id_form": "name",
          "kind": "window",
          "role": "transform",
          "state": "window",
          "location": "job.rs:1",
          "parallelism": 1,
          "key_groups": 128,
          "non_parallel": false,
          "slot_sharing_group": "default",
          "task": 1
        }
      ],
      "edges": [
        {
          "from": "in",
          "to": "sum",
          "input": 0,
          "ship_strategy": "HASH",
          "chained": false,
          "reasons": [
            {
              "code": "key_by",
              "message": "sum keeps state by key, so records are exchanged by key",
              "causes": [
                {
                  "what": ".key_by()",
                  "origin": "job.rs:2"
                }
              ],
              "fix": null
            }
          ]
        }
      ],
      "tasks": [
        {
          "name": "Source: in",
          "parallelism": 1,
          "operators": [
            "in"
          ],
          "slot_sharing_group": "default",
          "first_slot": 0
        },
        {
          "name": "sum",
          "parallelism": 1,
          "operators": [
            "sum"
          ],
          "slot_sharing_group": "default",
          "first_slot": 0
        }
      ],
      "task_edges": [
        {
          "from": 0,
          "to": 1,
          "ship_strategy": "HASH",
          "distribution": "ALL_TO_ALL"
        }
      ],
      "slot_groups": [
        {
          "name": "default",
          "first_slot": 0,
          "slots": 1
        }
      ],
      "required_slots": 1,
      "warnings": []
    }
    "#);
}

#[test]
fn flink_execution_plan() {
    let plan = planned(&line(&[("source", "in"), ("sink", "out")]), &[]);
    assert_snapshot!(plan.explain().to_flink_json(), @r#"
    {
      "nodes": [
        {
          "id": 1,
          "type": "Source: in",
          "pact": "Data Source",
          "contents": "Source: in",
          "parallelism": 1
        },
        {
          "id": 2,
          "type": "out: Writer",
          "pact": "Operator",
          "contents": "out: Writer",
          "parallelism": 1,
          "predecessors": [
            {
              "id": 1,
              "ship_strategy": "FORWARD",
              "side": "second"
            }
          ]
        }
      ]
    }
    "#);
}

#[test]
fn json_reads_back_even_from_a_later_version() {
    let json = orders().to_json();
    assert_eq!(serde_json::from_str::<Explanation>(&json).unwrap(), orders());
    let later = json.replace(r#""key_by""#, r#""new_rule", "new_field": 1"#);
    let read: Explanation = serde_json::from_str(&later).unwrap();
    assert_eq!(read.edges[1].reasons[0].code, ReasonCode::Unknown);
}

#[test]
fn an_inconsistent_explanation_still_renders() {
    let mut explanation = orders();
    explanation.edges[0].to = "orders".to_owned();
    explanation.edges[1].from = "nobody".to_owned();
    explanation.operators[2].task = 99;
    for text in [explanation.to_string(), explanation.to_dot(), explanation.to_flink_json()] {
        assert!(text.contains("orders"));
    }
}

#[test]
fn names_stay_text() {
    let name = "a\u{1b}[2J\u{9b}\u{202e}\n\"&lt;\\N it's";
    let mut graph = line(&[("source", ""), ("map", name)]);
    graph.name = Some(name.to_owned());
    graph.operators[1].chaining = stated(Chaining::StartNewChain);
    let explanation = planned(&graph, &[]).explain();
    let (text, dot, json) = (explanation.to_string(), explanation.to_dot(), explanation.to_json());
    for rendering in [&text, &dot, &json, &explanation.to_flink_json()] {
        assert!(!rendering.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{rendering:?}");
        assert!(!rendering.contains("\n\""), "{rendering:?}");
    }
    assert!(text.contains(r"it'\''s.chaining=default'"), "{text}");
    assert!(dot.contains(r#"\\n\"&amp;lt;\\N it's""#), "{dot}");
    assert_eq!(serde_json::from_str::<Explanation>(&json).unwrap().job, name);
}
