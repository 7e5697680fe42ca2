//! From files to Parquet in folders by time and by field, through kills and rescales.

use std::time::Duration;

use chainring::io::Parquet;
use chainring::prelude::*;
use serde::{Deserialize, Serialize};

use super::process::{Stage, Words};
use crate::support::{eventually, sorted};

/// More than a listing of S3 has on one page.
const FILES: u32 = 1100;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Row {
    id: u32,
    at: Timestamp,
    kind: String,
}

/// Two for each file, over seven minutes.
fn row(id: u32) -> Row {
    Row {
        id,
        at: Timestamp::from_millis(1_700_000_040_000 + 190 * i64::from(id)),
        kind: format!("k/{}", id % 3),
    }
}

fn file(number: u32) -> String {
    String::from_iter([0, 1].map(|at| serde_json::to_string(&row(2 * number + at)).unwrap() + "\n"))
}

fn job(env: Env, words: &Words) -> chainring::Result {
    let root = words.value("root=").unwrap_or_default();
    let files = JsonLines::<Row>::new(format!("{root}in"));
    let files = if words.has("paced") { files.rate(4000) } else { files };
    let lake =
        Parquet::new(format!("{root}out")).folders_by_time("%F/%H%M").folders_by_fields(["kind"]);
    env.source(files.event_time(|row| row.at, Watermarks::bounded(seconds(1))))
        .sink(lake.success_marker());
    env.execute("lake").map(drop)
}

/// Kills the job `kills` times or until it ends, and then lets it end. `names` lists the output.
fn assert_exactly_once(stage: &Stage, root: &str, names: impl Fn() -> Vec<String>) {
    let (mut random, mut at_marker) =
        (fastrand::Rng::with_seed(14), std::collections::BTreeMap::new());
    let parts_in =
        |names: &[String], folder: &str| names.iter().filter(|it| it.starts_with(folder)).count();
    let kills = std::env::var("CHAINRING_KILLS").map_or(8, |text| text.parse().unwrap());
    for _ in 0..kills {
        let before = stage.newest_checkpoint();
        let mut running = stage.start(&format!("paced root={root} -p{}", random.u8(1..=3)));
        eventually("a checkpoint completes", || {
            stage.newest_checkpoint() > before || running.has_ended()
        });
        std::thread::sleep(Duration::from_millis(random.u64(..150)));
        let was_running = running.kill();
        let names = names();
        for folder in names.iter().filter_map(|name| name.strip_suffix("_SUCCESS")) {
            at_marker.entry(folder.to_owned()).or_insert(parts_in(&names, folder));
        }
        if !was_running {
            break;
        }
    }
    stage.run(&format!("root={root} -p2"));

    let names = names();
    for (folder, parts) in at_marker {
        assert_eq!(parts_in(&names, &folder), parts, "{folder} has gained parts after its marker");
    }
    let others = names.iter().filter(|name| !name.ends_with(".parquet")).cloned();
    assert_eq!(
        Vec::from_iter(others),
        Vec::from_iter((14..21).map(|it| format!("2023-11-14/22{it}/_SUCCESS")))
    );
}

fn assert_all_rows(output: impl AsRef<std::path::Path>) {
    let env = Env::new();
    let rows = env.source(Parquet::<Row>::new(output)).collect();
    env.execute("check").unwrap();
    assert!(sorted(rows).into_iter().eq((0..2 * FILES).map(row)));
}

fn names_under(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    sorted(entries.flat_map(|entry| match entry.file_name().into_string().unwrap() {
        name if entry.path().is_dir() => {
            Vec::from_iter(names_under(&entry.path()).iter().map(|it| format!("{name}/{it}")))
        }
        name => vec![name],
    }))
}

#[test]
fn kills_on_a_disk_leave_each_row_once_and_no_marker_early() {
    let stage = Stage::new(job);
    std::fs::create_dir(stage.path("in")).unwrap();
    (0..FILES).for_each(|number| {
        std::fs::write(stage.path(&format!("in/{number}")), file(number)).unwrap()
    });
    assert_exactly_once(&stage, "", || names_under(&stage.path("out")));
    assert_all_rows(stage.path("out"));
}

#[test]
fn a_subtask_without_files_holds_no_marker_back() {
    let (env, folder) =
        (crate::support::env_with(&["parallelism.default=3"]), tempfile::tempdir().unwrap());
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    std::fs::write(&input, file(0) + &file(400)).unwrap();
    let files = JsonLines::<Row>::new(input).follow(millis(20));
    let sink = Parquet::new(&output).folders_by_time("%F/%H%M").success_marker();
    env.source(files.event_time(|row| row.at, Watermarks::bounded(seconds(1)))).sink(sink);
    let job = env.start("idle").unwrap();
    eventually("the minute is marked", || output.join("2023-11-14/2214/_SUCCESS").exists());
    assert_eq!(names_under(&output.join("2023-11-14/2214")).len(), 2);
    assert!(!output.join("2023-11-14/2216/_SUCCESS").exists());
    job.control().cancel();
    job.wait().unwrap();
}

/// `.ci/steps/55-s3` runs these.
#[cfg(feature = "s3")]
mod s3 {
    use super::super::bucket::proxy::Fault;
    use super::super::bucket::server;
    use super::*;

    #[test]
    #[ignore = "needs MinIO"]
    fn kills_and_faults_leave_each_row_once_and_no_marker_early() {
        let stage = Stage::new(job).on_s3();
        let (prefix, mut random) = (stage.bucket().prefix(), fastrand::Rng::with_seed(1));
        (0..FILES).for_each(|number| prefix.put(&format!("in/{number}"), file(number).as_bytes()));
        stage.bucket().proxy.inject(move |_| match random.u8(..100) {
            0 => Fault::passing(random.u64(..)),
            _ => Fault::None,
        });
        assert_exactly_once(&stage, "S3/", || prefix.names("out/"));
        server::assert_is_this_process_connected();
        assert_all_rows(prefix.url("out"));
    }

    #[test]
    #[ignore = "needs MinIO"]
    fn a_kill_during_an_upload_leaves_none_behind() {
        let stage = Stage::new(|env, words| {
            let lines = env.source(Generator::new(2000, |n| format!("{n:05000}")));
            env.set("execution.checkpointing.interval", "1h");
            lines.sink(TextLines::new(words.value("to=").unwrap()));
            env.execute("large").map(drop)
        })
        .on_s3();
        let prefix = stage.bucket().prefix();
        stage.crash("-p1 to=S3/out FAILPOINTS=staged-within-part=panic");
        let seen = stage.bucket().proxy.take_seen();
        let upload = seen.iter().find(|it| it.is("POST", ".txt")).expect("an upload has begun");
        let name = upload.0.split_once("/out/").unwrap().1.split('?').next().unwrap();
        let part = format!("out/{name}");
        assert!(prefix.has_upload(&part));
        stage.run("-p1 to=S3/out");
        assert!(!prefix.has_upload(&part));
        assert_eq!(prefix.names("out/"), [name]);
        assert_eq!(prefix.get(&part).unwrap().len(), 2000 * 5001);
    }
}
