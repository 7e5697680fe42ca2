use std::sync::Arc;

use chainring_monitor::{Options, Picture, Server, serve};
use chainring_plan::Explanation;

use crate::fake::{FakeJob, NAMES, named_sample_at};
use crate::run::{command, fails, succeeds};
use crate::site::Site;

fn start(names: [&str; 4], options: Options) -> (Arc<FakeJob>, String, Server) {
    let job = FakeJob::new(named_sample_at(names, 10));
    let server = serve(job.clone(), Options { address: "127.0.0.1:0".into(), ..options }).unwrap();
    (job, server.url(), server)
}

#[test]
fn top_shows_the_operators_inside_each_task() {
    let (_, url, _server) = start(NAMES, Options::default());
    let picture: Picture = serde_json::from_str(&succeeds(&["top", &url, "--json"])).unwrap();
    assert_eq!(picture.operators.len(), 4);
    let report = succeeds(&["top", &url]);
    assert!(report.starts_with("payments · RUNNING for 10.0 s"), "{report}");
    insta::assert_snapshot!(report.split("\n\n").nth(1).unwrap());
}

#[test]
fn names_cannot_steer_the_terminal() {
    let (_, url, _server) =
        start(["\u{1b}[2J", "\u{9b}31m", "a\u{202e}b", "bell\u{7}"], Options::default());
    let runs: [&[&str]; 5] = [
        &["top", &url],
        &["top", &url, "--json"],
        &["explain", &url],
        &["explain", &url, "--dot"],
        &["tap", &url, "other"],
    ];
    for arguments in runs {
        let output = command(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            text.contains("31m") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7}']),
            "{text:?}"
        );
    }
}

#[test]
fn explain_and_replan_print_the_plan() {
    let (job, url, _server) = start(NAMES, Options::default());
    let tasks = |arguments: &[&str]| {
        serde_json::from_str::<Explanation>(&succeeds(arguments)).unwrap().tasks.len()
    };
    assert_eq!(tasks(&["explain", &url, "--json"]), 3);
    assert_eq!(
        tasks(&[
            "replan",
            &url,
            "-Dchainring.operator.parse.chaining=disabled",
            "--dry-run",
            "--json"
        ]),
        4
    );
    assert!(
        succeeds(&["replan", &url, "-D", "chainring.operator.score.parallelism = 5"])
            .contains("parallelism 5")
    );
    fails(&["replan", &url, "-D", "parallelism"], "KEY=VALUE");
    fails(&["replan", &url, "-D", "paralelism.default=2"], "did you mean `parallelism.default`?");
    assert_eq!(job.calls()[..2], ["replan dry_run=true", "replan dry_run=false"]);
}

#[test]
fn tap_finds_the_edge_by_its_operators() {
    let (_, url, _server) = start(NAMES, Options { tap: true, ..Options::default() });
    assert_eq!(succeeds(&["tap", &url, "parse", "-n", "2"]), "{\"edge\":1}\n".repeat(2));
    assert_eq!(succeeds(&["tap", &url, "sink", "-n", "1"]), "{\"edge\":2}\n");
    fails(&["tap", &url, "prase"], "did you mean `parse`?");
    fails(&["tap", &url, "parse", "sink"], "no stream leads from `parse` to `sink`");
    fails(&["tap", &url, "parse", "--timeout", "1h"], "at most 30000 ms");
}

#[test]
fn savepoint_and_stop_print_only_the_path() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap();
    let (job, url, _server) =
        start(NAMES, Options { savepoint_dir: Some(root.clone()), ..Options::default() });
    assert_eq!(
        succeeds(&["savepoint", &url, "daily"]),
        format!("{}/daily/savepoint-1\n", root.display())
    );
    fails(&["savepoint", &url, "full"], "the disk is full");
    assert_eq!(succeeds(&["stop", &url, "--drain"]), format!("{}/savepoint-1\n", root.display()));
    fails(&["cancel", &url], "already ended");
    assert_eq!(job.calls(), ["savepoint", "savepoint", "stop drain=true"]);
}

#[test]
fn a_token_comes_from_the_flag_or_the_environment() {
    let (job, url, _server) =
        start(NAMES, Options { token: Some("secret".into()), ..Options::default() });
    fails(&["cancel", &url], "pass --token, or set CHAINRING_TOKEN");
    fails(&["cancel", &url, "--token", "guess"], "refused the token");
    succeeds(&["explain", &url, "--token", "secret"]);
    assert!(
        command(&["cancel", &url])
            .env("CHAINRING_TOKEN", "secret\r\n")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(job.calls(), ["cancel"]);
}

#[test]
fn a_login_in_the_address_is_sent_but_never_shown() {
    let site = Site::serve(|_| {
        let challenge = "WWW-Authenticate: Basic realm=\"proxy\"";
        format!("HTTP/1.1 401 -\r\n{challenge}\r\nContent-Length: 0\r\n\r\n")
    });
    let url = format!("http://me:hunter2%40@{}", site.address);
    let output = command(&["top", &url]).env("CHAINRING_TOKEN", "secret").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains(&format!("http://{} refused the login", site.address)), "{message}");
    // `me:hunter2@`, and not the token.
    assert_eq!(site.lines("authorization"), ["authorization: Basic bWU6aHVudGVyMkA="]);
}

#[test]
fn an_address_that_is_no_job_is_called_so() {
    let answers = [
        ("", "was it started with --ui?"),
        ("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "neither a chainring job nor"),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>",
            "does not answer as a chainring job",
        ),
        ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}", "neither a chainring job nor"),
        ("HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n", "answered 502 Bad Gateway"),
    ];
    for (answer, message) in answers {
        let site = Site::serve(move |_| answer.to_owned());
        fails(&["top", &site.address], message);
        fails(&["doctor", &site.address, "--json"], message);
    }
}
