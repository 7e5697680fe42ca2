use serde_json::Value;

use crate::run::{fails, succeeds};

/// A savepoint with every kind of state.
pub const SAVEPOINT: &[u8] =
    include_bytes!("../../../checkpoint/tests/checkpoint/format-1.chainring");

pub fn saved(bytes: &[u8]) -> (tempfile::TempDir, String) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(chainring_checkpoint::SNAPSHOT_FILE), bytes).unwrap();
    let path = dir.path().display().to_string();
    (dir, path)
}

#[test]
fn each_listed_operator_prints_a_line_for_each_key_and_value() {
    let (_dir, path) = saved(SAVEPOINT);
    let (text, summary) =
        (succeeds(&["state", &path]), succeeds(&["state", &format!("file:{path}"), "--json"]));
    let summary: Value = serde_json::from_str(&summary).unwrap();
    assert!(summary["keys"].as_u64() > Some(0));
    for operator in summary["operators"].as_array().unwrap() {
        let id = operator["id"].as_str().unwrap();
        let state = succeeds(&["state", &path, id]);
        let lines =
            state.lines().filter(|line| serde_json::from_str::<Value>(line).is_ok()).count() as u64;
        assert_eq!(
            lines,
            operator["keys"].as_u64().unwrap() + operator["values"].as_u64().unwrap()
        );
        assert!(text.contains(id), "{text}");
    }
    fails(&["state", &path, "nobody"], "its operator ids are");
}

#[test]
fn damage_and_absence_are_reported() {
    let mut damaged = SAVEPOINT.to_vec();
    damaged[60] ^= 1;
    let (_dir, path) = saved(&damaged);
    fails(&["state", &path], "is damaged");
    fails(&["state", &format!("{path}/missing")], "cannot open");
}
