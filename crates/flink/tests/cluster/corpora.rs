//! The conformance corpora, on the cluster. `CHAINRING_FLINK_WHOLE_CORPORA=1` takes a larger share.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Every `step`th of the cases that fit, or every `whole_step`th.
fn sample(file: &str, fits: impl Fn(&Value) -> bool, step: usize, whole_step: usize) -> Vec<Value> {
    let path = format!("{}/../chainring/tests/corpus/{file}", env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(path).unwrap();
    let cases = text.lines().map(|line| serde_json::from_str(line).unwrap()).filter(fits);
    let is_whole = std::env::var_os("CHAINRING_FLINK_WHOLE_CORPORA").is_some();
    let sample: Vec<_> = cases.step_by(if is_whole { whole_step } else { step }).collect();
    assert!(!sample.is_empty());
    sample
}

#[test]
#[ignore = "needs a Flink cluster"]
fn event_time_gives_flinks_answers() {
    let needs_no_interleaving = |case: &Value| case["job"]["sync"] != true;
    let cases = [("time.jsonl", 10), ("triggers.jsonl", 20), ("patterns.jsonl", 31)]
        .map(|(file, step)| sample(file, needs_no_interleaving, step, 1))
        .concat();
    for one_job in cases.chunks(20) {
        let dir = WorkDir::new();
        let lines: String = one_job.iter().map(|case| format!("{case}\n")).collect();
        fs::write(dir.path("cases.jsonl"), lines).unwrap();
        dir.run_on_flink("flink-corpora time cases.jsonl out");
    }
    println!("{} cases agree", cases.len());
}

#[test]
#[ignore = "needs a Flink cluster"]
fn flinks_tasks_equal_ours() {
    let fits =
        |case: &Value| case["expect"]["required_slots"].as_u64().is_some_and(|slots| slots <= 4);
    let cases = sample("plans.jsonl", fits, 61, 13);
    for case in &cases {
        let dir = WorkDir::new();
        fs::write(dir.path("case.json"), case.to_string()).unwrap();
        let explained = succeed(&mut dir.command("flink-corpora plan case.json --explain=json"));
        let ours: Value = serde_json::from_slice(&explained.stdout).unwrap();
        let job = dir.submit("flink-corpora plan case.json");
        job.reach("FINISHED");
        let flinks = job.get("");
        assert_eq!(job.failures(), [""; 0], "{}", case["id"]);

        let task = |it: &Value| json!([it["name"], it["parallelism"]]);
        assert_eq!(
            sorted(&flinks["vertices"], task),
            sorted(&ours["tasks"], task),
            "{}",
            case["id"]
        );
        let groups = |tasks: &Value, field: &str| {
            let mates = |of: &Value| {
                sorted(tasks, |it| if it[field] == of[field] { task(it) } else { json!(0) })
            };
            sorted(tasks, |it| json!(mates(it)))
        };
        assert_eq!(
            groups(&flinks["vertices"], "slotSharingGroupId"),
            groups(&ours["tasks"], "slot_sharing_group")
        );
        let nodes = flinks["plan"]["nodes"].as_array().unwrap().iter();
        let inputs =
            nodes.filter_map(|node| node["inputs"].as_array()).flatten().cloned().collect();
        let strategy = |edge: &Value| edge["ship_strategy"].clone();
        assert_eq!(
            sorted(&inputs, strategy),
            sorted(&ours["task_edges"], strategy),
            "{}",
            case["id"]
        );
    }
    println!("{} cases agree", cases.len());
}

fn sorted(list: &Value, row: impl Fn(&Value) -> Value) -> Vec<String> {
    let mut rows: Vec<_> = list.as_array().unwrap().iter().map(|it| row(it).to_string()).collect();
    rows.sort();
    rows
}
