use chainring_monitor::Options;

use crate::fake::{NAMES, named_sample_at};
use crate::http::served_from;

pub const ODD_NAMES: [&str; 4] = ["a\"} 1 \\", "Grüße, {x=\"y\"}", "# TYPE", "sink"];

pub fn scrape(names: [&str; 4]) -> String {
    let mut sample = named_sample_at(names, 10);
    sample.job.name = "two\nlines".into();
    served_from(sample, Options::default()).client.send("GET", "/metrics", &[], "").into_body()
}

/// Each series name and its type.
pub fn families(text: &str) -> Vec<(&str, &str)> {
    text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')).collect()
}

#[test]
fn series_have_flinks_names_and_labels() {
    let text = scrape(NAMES);
    let value = |name: &str, labels: &[&str]| {
        let wanted = |line: &&str| {
            line.starts_with(&format!("{name}{{")) && labels.iter().all(|it| line.contains(it))
        };
        text.lines().find(wanted).and_then(|line| line.rsplit(' ').next())
    };
    let parse = [
        "task_name=\"Source: payments -> parse\"",
        "operator_name=\"parse\"",
        "subtask_index=\"1\"",
    ];
    assert_eq!(value("flink_taskmanager_job_task_operator_numRecordsIn", &parse), Some("1000"));
    assert_eq!(
        value("flink_taskmanager_job_task_operator_ownTimeMsPerSecond", &parse),
        Some("300.0")
    );
    assert_eq!(value("flink_taskmanager_job_task_backPressuredTimeMsPerSecond", &[]), Some("550"));
    assert_eq!(
        value("flink_taskmanager_job_task_operator_user_counter", &["user=\"score\""]),
        Some("30")
    );
    let hit_rate = "flink_taskmanager_job_task_operator_stateHitRate";
    assert_eq!(value(hit_rate, &["operator_name=\"score\""]), Some("0.9"));
    assert_eq!(value(hit_rate, &parse), None);
    assert_eq!(value("flink_jobmanager_job_numSourceRecords", &[]), Some("2000"));
    assert!(families(&text).contains(&("flink_jobmanager_job_numRestarts", "counter")));
    assert!(!text.contains("merchant-17"));
}

#[test]
fn names_stay_text_in_labels() {
    let text = scrape(ODD_NAMES);
    assert!(
        text.contains(r#"job_name="two\nlines""#) && text.contains(r#"operator_name="a\"} 1 \\""#)
    );
    assert_eq!(text.lines().count(), scrape(NAMES).lines().count());
}

#[test]
fn the_manual_lists_every_metric() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operating.md"))
            .unwrap();
    for (series, _) in families(&scrape(NAMES)) {
        let scopes = [
            "flink_taskmanager_job_task_operator_",
            "flink_taskmanager_job_task_",
            "flink_jobmanager_job_",
        ];
        let name = scopes.iter().find_map(|scope| series.strip_prefix(scope)).unwrap();
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}
