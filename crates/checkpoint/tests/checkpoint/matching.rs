//! A job is written as `KIND ID, KIND ID`, in the notation of [`operator`].

use chainring_checkpoint::*;

use crate::keyed;
use crate::support::*;

fn job(text: &str) -> Vec<Operator> {
    let operators = text.split(", ").map(|pair| pair.split_once(' ').unwrap()).zip(1..);
    operators
        .map(|((kind, id), line)| Operator {
            source_line: format!("job.rs:{line}"),
            ..operator(kind, id)
        })
        .collect()
}

/// Each stateful operator stores its own id, except that a `print` stores nothing and an `idle`
/// only a watermark.
fn snapshot_of(job: &[Operator]) -> Snapshot {
    let storage = MemoryStorage::default();
    let mut pending = storage.begin(header(&storage), job).unwrap();
    for (index, operator) in job.iter().enumerate() {
        match operator.state_kind.as_deref() {
            None | Some("print") => {}
            Some("idle") => _ = pending.write_keyed(index, 0, &keyed::state(0..128, [])).unwrap(),
            Some(_) => pending.write_item(index, 0, operator.id.as_bytes()).unwrap(),
        }
    }
    pending.complete().unwrap()
}

/// Whose state each operator of the new job gets, or the refusal.
fn restore(old: &str, new: &str, unclaimed: Unclaimed) -> Result<String, String> {
    let snapshot = snapshot_of(&job(old));
    let matching =
        match_state(snapshot.metadata(), &job(new), unclaimed).map_err(|r| r.to_string())?;
    let states = matching.load(&snapshot, &keyed::spill()).unwrap();
    let owners = states.iter().map(|state| match state.subtasks[0].items.first() {
        Some(id) => str::from_utf8(id).unwrap(),
        None if state.restored => "empty",
        None => "new",
    });
    Ok(owners.collect::<Vec<_>>().join(", "))
}

#[test]
fn changes_that_load() {
    for (old, new, expected) in [
        ("source source#0, sum sum#0", "source source#0, map m, sum sum#0", "source#0, new, sum#0"),
        ("source source#0", "source source#0, source extra", "source#0, new"),
        ("source source#0", "source source#0, sum sum#0", "source#0, new"),
        ("sum a, sum b", "sum b, sum sum#0, sum a", "b, new, a"),
        ("sum a", "sum uid:a", "a"),
        ("sum uid:a", "sum a", "a"),
        ("sum a", "sum a, sum uid:a", "new, a"),
        ("sum sum#0", "sum sum#0, sum uid:sum#0", "new, sum#0"),
        ("sum sum#0, sum sum#1", "sum uid:sum#0, sum sum#1", "sum#0, sum#1"),
        ("sum sum#0, sum sum#1", "sum uid:sum#0, sum sum#0", "sum#0, sum#1"),
        ("sum sum#9, sum sum#10", "sum sum#8, sum sum#9", "sum#9, sum#10"),
        ("sum a, sum sum#1", "sum sum#0, sum a", "sum#1, a"),
        ("print print#0", "print print#0, print print#1", "new, new"),
        ("idle gone, idle idle#1", "idle idle#0", "empty"),
    ] {
        assert_eq!(restore(old, new, Unclaimed::Refuse).as_deref(), Ok(expected), "{old} -> {new}");
    }
}

#[test]
fn changes_that_are_refused_even_if_state_may_be_dropped() {
    for (old, new, phrase) in [
        ("source source#0", "source source#0, source source#1", r#".uid("source#0")"#),
        ("sum sum#0, sum sum#1", "sum sum#0", r#".uid("sum#1")"#),
        ("sum sum#0, sum sum#1", "sum named, sum sum#0", "\n    \"named\" at job.rs:1"),
        ("sum sum#0", "sum named, sum sum#1", r#".uid("sum#0")"#),
        ("idle idle#0", "idle idle#0, idle idle#1", r#".uid("idle#0")"#),
        ("sum a", "window a", r#"keeps window state, but its id "a" holds sum state"#),
    ] {
        assert_says(restore(old, new, Unclaimed::Drop).unwrap_err(), &[phrase]);
    }
}

#[test]
fn left_over_state_is_refused_by_name_unless_dropped() {
    let (old, new) = ("source in, sum total", "source in, map total, source more");
    let refusal = restore(old, new, Unclaimed::Refuse).unwrap_err();
    assert_says(refusal, &["\"total\"", "-D execution.state-recovery.ignore-unclaimed-state=true"]);
    assert_eq!(restore(old, new, Unclaimed::Drop).unwrap(), "in, new, new");
}

#[test]
fn naming_an_operator_is_explained() {
    assert_eq!(
        restore("sum sum#0", "map m, sum total", Unclaimed::Refuse).unwrap_err(),
        r#"checkpoint 1 does not fit this job:
- No operator claims the state of "sum" (id "sum#0", then at job.rs:1, 1 value, 5 bytes).
  If it belongs to one of these, add .uid("sum#0") there:
    "total" at job.rs:2
  To drop it, pass -D execution.state-recovery.ignore-unclaimed-state=true"#
    );
}

#[test]
fn a_swap_is_noticed_where_the_display_names_differ() {
    let named = |names: [&str; 2]| {
        let operators = job("source source#0, source source#1").into_iter().zip(names);
        operators
            .map(|(operator, name)| Operator { name: name.into(), ..operator })
            .collect::<Vec<_>>()
    };
    let snapshot = snapshot_of(&named(["Csv", "Kafka"]));
    let refusal = match_state(snapshot.metadata(), &named(["Kafka", "Csv"]), Unclaimed::Refuse);
    assert_says(refusal.unwrap_err(), &[r#".uid("source#0") for "Csv""#]);
}

#[test]
fn a_named_source_may_come_before_an_unnamed_one_that_it_cannot_be() {
    let of_kind = |kind: &str, operator: &Operator| {
        let name = if operator.id_form == IdForm::Position { kind } else { &operator.name }.into();
        Operator { kind: kind.into(), name, ..operator.clone() }
    };
    let snapshot = snapshot_of(&[of_kind("csv", &job("source source#0")[0])]);
    let new = job("source extra, source source#1");
    let loads = |named, unnamed| {
        let new = [of_kind(named, &new[0]), of_kind(unnamed, &new[1])];
        let matching = match_state(snapshot.metadata(), &new, Unclaimed::Refuse).ok()?;
        Some(
            matching
                .load(&snapshot, &keyed::spill())
                .unwrap()
                .iter()
                .map(|state| state.restored)
                .collect(),
        )
    };
    assert_eq!(loads("generator", "csv"), Some(vec![false, true]));
    // Either may be the old source, now with a name.
    assert_eq!(loads("csv", "csv"), None);
    assert_eq!(loads("csv", "generator"), None);
}

#[test]
fn the_dry_run_shows_where_state_goes() {
    let snapshot = checkpoint(&MemoryStorage::default());
    let matching =
        match_state(snapshot.metadata(), &job("map m, window revenue, sink out"), Unclaimed::Drop)
            .unwrap();
    assert_eq!(
        matching.to_string(),
        format!(
            r#"State from checkpoint 1 of job "job":
  "revenue" at job.rs:2 gets "revenue" (2 keys, 1 value, {} bytes), rescaled from 2 to 1
  "out" at job.rs:3 starts empty
  "source#0" (2 values, 16 bytes) is dropped
"#,
            sample_keys().bytes() + 6
        )
    );
    let json = serde_json::to_value(&matching).unwrap();
    assert_eq!(json["operators"][0]["state"]["keys"], 2);
    assert_eq!(json["operators"][1]["operator"]["id"], "out");
    assert_eq!(json["dropped"][0]["id"], "source#0");
}
