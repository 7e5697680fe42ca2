//! State that is larger than memory, and its incremental checkpoints.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::*;

/// What the trial `hoard` keeps for each key, at least.
const KEY_BYTES: u64 = 2000;

/// Release 5b73a32 wrote these, of `hoard out 50 20 -p 2`. They must never be written again.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/format-1");

/// The folders that workers have made in a directory.
fn spill_folders(directory: impl AsRef<Path>) -> Vec<String> {
    names_in(directory).into_iter().filter(|it| it.starts_with("chainring-state-")).collect()
}

fn largest_file(folder: &Path) -> PathBuf {
    let files = names_in(folder).into_iter().map(|name| folder.join(name));
    files.max_by_key(|file| file.metadata().unwrap().len()).unwrap()
}

fn damage(file: &Path) {
    // Flink may still be deleting the files of a job that has ended.
    let mut bytes = fs::read(file).unwrap_or_default();
    let middle = bytes.len() / 2;
    if let Some(byte) = bytes.get_mut(middle) {
        *byte ^= 1;
        fs::write(file, bytes).unwrap();
    }
}

#[track_caller]
fn assert_fails_at_once(job: Job, causes: &[&str]) {
    let failures = job.fail();
    let has_causes = causes.iter().all(|cause| failures[0].contains(cause));
    assert!(failures.len() == 1 && has_causes, "{causes:?}: {failures:?}");
}

impl Job {
    fn folder(&self, dir: &WorkDir) -> PathBuf {
        dir.path("checkpoints").join(&self.0)
    }

    /// Waits for a complete checkpoint of which this holds, given its bytes in all and those written.
    #[track_caller]
    fn checkpoint_where(&self, what: &str, holds: impl Fn(u64, u64) -> bool) -> Value {
        self.until(what, || {
            let latest = self.get("/checkpoints")["latest"]["completed"].take();
            holds(latest["state_size"].as_u64()?, latest["checkpointed_size"].as_u64()?)
                .then_some(latest)
        })
    }

    /// Waits for a checkpoint that has all the keys, and has written next to none of them.
    #[track_caller]
    fn incremental_checkpoint(&self, keys: u64) -> Value {
        let is_small = |all, written| all > keys * KEY_BYTES && written < all / 20;
        self.checkpoint_where("an incremental checkpoint", is_small)
    }

    /// Waits until every shared file is one that the latest checkpoint names, and gives their names.
    #[track_caller]
    fn shared_files(&self, dir: &WorkDir) -> Vec<String> {
        self.until("unused files to go", || {
            let id = self.get("/checkpoints")["latest"]["completed"]["id"].take();
            let metadata = fs::read(self.folder(dir).join(format!("chk-{id}/_metadata"))).ok()?;
            let metadata = String::from_utf8_lossy(&metadata);
            let files = names_in(self.folder(dir).join("shared"));
            files.iter().all(|file| metadata.contains(file)).then_some(files)
        })
    }

    /// Waits for a gauge of the first subtask of the operator `keys` to be above 0.
    #[track_caller]
    fn gauge(&self, name: &str) -> u64 {
        self.until(name, || {
            let vertices = self.get("")["vertices"].take();
            let vertex = vertices.as_array()?.iter().find(|it| it["name"] == "keys")?;
            let route = format!("/vertices/{}/metrics?get=0.keys.{name}", vertex["id"].as_str()?);
            self.get(&route)[0]["value"].as_str()?.parse().ok().filter(|value| *value > 0)
        })
    }
}

#[test]
#[ignore = "needs a Flink cluster"]
fn state_far_over_the_budget_goes_through_kills_rescales_and_a_savepoint() {
    let (dir, keys, tmp) = (WorkDir::new(), 20_000, variable("FLINK_TMP"));
    dir.run(&format!("flink-trials hoard expected {keys}"));
    let hoard = format!("flink-trials hoard out {keys} -Dchainring.memory.budget=12m");
    let slowly = format!("{hoard} 1");

    let job = dir.submit(&format!("{hoard} 5 -p 2"));
    job.incremental_checkpoint(keys);
    assert_eq!(job.gauge("memoryBudget"), 2 << 20);
    assert!(job.gauge("stateMemoryBytes") < job.gauge("stateDiskBytes"));
    job.gauge("numStateDiskReads");

    let (folders, files) = (spill_folders(&tmp), job.shared_files(&dir));
    assert_eq!((folders.is_empty(), job.failures()), (false, vec![]));
    // In one call, as the others end once one has. Some may have even so.
    succeed(
        Command::new("sh").args(["-c", "kill -s KILL \"$@\"; true", "kill"]).args(all_workers()),
    );
    job.until("a failure", || job.failures().pop());
    job.checkpoint();
    job.until("the files of killed workers to go", || {
        spill_folders(&tmp).iter().all(|it| !folders.contains(it)).then_some(())
    });
    assert!(job.shared_files(&dir).iter().any(|it| files.contains(it)), "all was uploaded again");
    let first_folder = job.folder(&dir);
    drop(job);

    let job = dir.submit(&format!("{slowly} -p 3"));
    job.incremental_checkpoint(keys);
    assert_eq!(job.failures(), [""; 0]);
    drop(job);
    fs::remove_dir_all(first_folder).unwrap();

    // It refers to the files of the job before it.
    let job = dir.submit(&format!("{slowly} -p 2 -Dexecution.state-recovery.claim-mode=CLAIM"));
    job.incremental_checkpoint(keys);
    job.checkpoint();
    assert_eq!(job.failures(), [""; 0]);
    let shared = job.folder(&dir).join("shared");
    let savepoint = job.stop(&dir);
    eventually("the shared files to go", || names_in(&shared).is_empty().then_some(()));

    fs::remove_dir_all(dir.path("checkpoints")).unwrap();
    fs::rename(savepoint.strip_prefix("file:").unwrap(), dir.path("moved")).unwrap();
    dir.run_on_flink(&format!("{hoard} -p 3 --from-savepoint moved --checkpoint-dir checkpoints"));
    dir.assert_same_output();
    eventually("all spilled files to go", || spill_folders(&tmp).is_empty().then_some(()));
}

#[test]
#[ignore = "needs a Flink cluster"]
fn spilled_state_goes_from_one_machine_to_flink_where_damage_to_it_ends_the_job() {
    let (dir, keys) = (WorkDir::new(), 5000);
    dir.run(&format!("flink-trials hoard expected {keys}"));
    let hoard = format!("flink-trials hoard out {keys} -Dio.tmp.dirs=spill {RESTARTS}");

    let local = "-Dchainring.memory.budget=2m --checkpoint-dir local";
    let mut embedded = dir.command(&format!("{hoard} 10 {local}"));
    let mut embedded = embedded.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("state on disk", || names_in(dir.path("spill")).pop());
    signal("TERM", embedded.id().to_string());
    assert!(embedded.wait().unwrap().success());

    let job = dir.submit(&format!("{hoard} 20 -p 2 --from-savepoint local"));
    job.incremental_checkpoint(keys);
    // The cluster reserves 128 MB for two slots, and the job has four tasks.
    assert_eq!(job.gauge("memoryBudget"), 16 << 20);
    assert!(!spill_folders(dir.path("spill")).is_empty());
    let (savepoint, shared) = (job.savepoint(&dir), job.folder(&dir).join("shared"));
    drop(job);

    names_in(&shared).iter().for_each(|file| damage(&shared.join(file)));
    let resumed = dir.submit(&format!("{hoard} -p 2 --from-savepoint local"));
    assert_fails_at_once(resumed, &[shared.to_str().unwrap(), "is damaged"]);

    let from_savepoint = format!("{hoard} --from-savepoint {savepoint} --checkpoint-dir other");
    let file = largest_file(savepoint.strip_prefix("file:").unwrap().as_ref());
    damage(&file);
    assert_fails_at_once(dir.detach(&from_savepoint), &["key group", "is damaged"]);
    // The same bit again.
    damage(&file);
    dir.run_on_flink(&from_savepoint);
    dir.assert_same_output();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_disk_that_takes_no_state_ends_the_job() {
    let dir = WorkDir::new();
    fs::write(dir.path("file"), "").unwrap();
    // The state fits in memory, so the first to write is a checkpoint.
    let job = dir.submit(&format!("flink-trials hoard out 1000 20 -Dio.tmp.dirs=file {RESTARTS}"));
    assert_fails_at_once(job, &["cannot spill", dir.path("file").to_str().unwrap()]);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn savepoints_of_format_1_load_from_both_hosts() {
    for host in ["embedded", "flink"] {
        let dir = WorkDir::new();
        dir.run("flink-trials hoard expected 50");
        let savepoint = format!("--from-savepoint {FORMAT_1}/{host}");
        let summary = dir.run_on_flink(&format!("flink-trials hoard out 50 -p 3 {savepoint}"));
        dir.assert_same_output();
        assert!(!summary.contains("20,000"), "it began afresh: {summary}");
    }
}
