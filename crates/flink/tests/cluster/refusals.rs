//! What cannot work gives a message that names the cause.

use std::fs;
use std::net::TcpListener;

use crate::support::*;

const PACKAGE: &str = "flink-trials endless --flink-jar job.jar";

#[test]
fn what_needs_this_process_is_refused_by_name() {
    let dir = WorkDir::new();
    let mut command = dir.command("flink-trials in-process --flink-jar job.jar");
    assert_fails(&mut command, &["cannot run on Flink", "`feed`", "`collect`", "trials.rs:"]);
}

#[test]
fn an_unreachable_cluster_is_named() {
    // The listener is dropped, so nothing is there.
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (dir, cause) = (WorkDir::new(), format!("cannot reach Flink at http://{address}"));
    for login in ["", "me:hunter2@"] {
        let line = format!("flink-trials endless --flink {login}{address}");
        assert_fails(&mut dir.command(&line), &[&cause]);
    }
}

#[test]
fn what_packaging_lacks_is_named() {
    let dir = WorkDir::new();
    let home = |version: &str| {
        fs::create_dir_all(dir.path(version).join("lib")).unwrap();
        fs::write(dir.path(version).join(format!("lib/flink-dist-{version}.jar")), "").unwrap();
        dir.path(version)
    };
    assert_fails(dir.command(PACKAGE).env_remove("FLINK_HOME"), &["FLINK_HOME is not set"]);
    assert_fails(dir.command(PACKAGE).env("FLINK_HOME", dir.path("")), &["no flink-dist jar"]);
    assert_fails(
        dir.command(PACKAGE).env("FLINK_HOME", home("1.20.1")),
        &["Flink 1.20.1", "tested only"],
    );
    let mut no_jdk = dir.command(PACKAGE);
    assert_fails(
        no_jdk.env("FLINK_HOME", home("2.3.0")).env("JAVA_HOME", dir.path("")),
        &["needs a JDK"],
    );

    fs::write(dir.path("for-macos"), b"\xcf\xfa\xed\xfe and so on, and on").unwrap();
    let mut foreign = dir.command(&format!("{PACKAGE} -Dchainring.flink.binary=for-macos"));
    assert_fails(&mut foreign, &["for-macos is not a binary for Linux"]);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn too_few_slots_are_counted() {
    let dir = WorkDir::new();
    assert_fails(
        &mut dir.on_flink("flink-trials endless -p 9"),
        &["needs 9 slots", "of 4, on 2 TaskManagers"],
    );
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_second_job_and_a_finished_snapshot_are_refused() {
    let dir = WorkDir::new();
    assert_fails(&mut dir.on_flink("flink-trials twice"), &["only one job"]);
    dir.run("flink-trials shapeless out --checkpoint-dir done");
    let mut resumed = dir.on_flink("flink-trials shapeless out --from-savepoint done");
    assert_fails(&mut resumed, &["done is of a job that has finished"]);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_binary_for_another_processor_is_named() {
    let (dir, mut header) = (WorkDir::new(), *b"\x7fELF______________\0\0");
    header[18] = if cfg!(target_arch = "aarch64") { 62 } else { 183 };
    fs::write(dir.path("foreign"), header).unwrap();
    let mut command = dir.on_flink("flink-trials endless -Dchainring.flink.binary=foreign");
    assert_fails(&mut command, &["the job's binary is for Linux on", "this TaskManager runs"]);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_worker_that_builds_another_job_says_so() {
    let dir = WorkDir::new();
    let mut command = dir.on_flink("flink-trials fickle");
    command.env("ONLY_THE_CLIENT_HAS_THIS", "meant");
    assert_fails(&mut command, &["has `other: Writer` where the client has `meant: Writer`"]);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_worker_refuses_a_key_that_it_does_not_own() {
    let dir = WorkDir::new();
    let mut command = dir.on_flink("flink-trials restless-keys -p 2 -Drestart-strategy=none");
    assert_fails(&mut command, &["`tally`", "belongs to another subtask"]);
}
