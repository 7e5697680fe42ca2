//! The alert rules. `dashboard.rs`, among the tests of jobs, checks that their series exist.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use crate::prometheus::{ODD_NAMES, scrape};

const OPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ops");

fn promtool(arguments: &[&str], input: &str) -> Output {
    let mut command = Command::new("promtool");
    command
        .args(arguments)
        .current_dir(OPS)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().expect("promtool is on the PATH");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn each_alert_points_to_its_entry_in_the_manual() {
    let read = |file: &str| std::fs::read_to_string(format!("{OPS}/{file}")).unwrap();
    let (rules, manual) = (read("alerts.yml"), read("../docs/production.md"));
    let headings = manual.lines().filter(|line| line.starts_with('#'));
    let headings: Vec<_> = headings.map(|line| line.trim_matches(['#', ' ', '`'])).collect();
    let alerts: Vec<_> = rules.split("- alert: ").skip(1).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        let name = alert.lines().next().unwrap();
        let pointer = format!("runbook: docs/production.md#{}\n", name.to_lowercase());
        assert!(alert.contains(&pointer), "{name} needs {pointer}");
        assert!(headings.contains(&name), "docs/production.md needs the heading {name}");
    }
}

#[test]
#[ignore = "needs promtool on the PATH"]
fn the_rules_are_valid_and_fire_when_they_should() {
    for arguments in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        let output = promtool(&arguments, "");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
    }
}

#[test]
#[ignore = "needs promtool on the PATH"]
fn prometheus_reads_a_scrape_with_odd_names() {
    let output = promtool(&["check", "metrics"], &scrape(ODD_NAMES));
    let remarks = String::from_utf8(output.stderr).unwrap();
    // Status 3 is for style alone, and Flink's names are not in Prometheus's style. A parse error is 1.
    assert_eq!(output.status.code(), Some(3), "{remarks}");
}
