//! Builds each job of the plan corpus through the public API, and compares its plan with Flink's.

mod corpus;
#[path = "corpus/plan_jobs.rs"]
mod plan_jobs;

use chainring::Env;
use plan_jobs::Case;
use serde_json::{Value, json};

fn plan(case: &Case) -> Value {
    let env = Env::new();
    plan_jobs::declare(&env, case);
    match env.plan() {
        Ok(plan) => serde_json::from_str(&plan.to_json()).unwrap(),
        Err(error) => json!({"error": {"class": error.code()}}),
    }
}

/// The fields that Flink's answer can have. Ours has more: reasons, lines of code, ids.
fn comparable(plan: &Value) -> Value {
    if let Some(error) = plan.get("error") {
        return error["class"].clone();
    }
    let table = |list: &str, fields: &[&str]| -> Vec<Vec<Value>> {
        let rows = plan[list].as_array().expect(list).iter();
        rows.map(|row| fields.iter().map(|field| row[field].clone()).collect()).collect()
    };
    json!({
        "operators": table("operators", &["name", "parallelism", "slot_sharing_group"]),
        "edges": table("edges", &["from", "side_output", "to", "input", "ship_strategy", "chained"]),
        "tasks": table("tasks", &["name", "parallelism", "max_parallelism", "operators", "slot_sharing_group"]),
        "task_edges": table("task_edges", &["from", "to", "ship_strategy", "distribution"]),
        "required_slots": plan["required_slots"],
    })
}

#[test]
fn plans_agree_with_flink() {
    corpus::check("CHAINRING_PLAN_CASES", &["plans.jsonl"], |case: &Case| {
        let (ours, flinks) = (comparable(&plan(case)), comparable(&case.expect));
        (ours != flinks).then(|| format!("{}:\n  ours  {ours}\n  Flink {flinks}", case.id))
    });
}
