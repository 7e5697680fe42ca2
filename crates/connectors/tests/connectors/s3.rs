//! Files on MinIO. `.ci/steps/55-s3` runs these.

#[path = "../../../checkpoint/tests/checkpoint/s3/server.rs"]
#[allow(dead_code, reason = "the tests of checkpoints use the rest")]
mod server;

use std::time::Duration;

use chainring_connectors::{
    Avro, Compression, Csv, JsonLines, Parquet, STAGED_FAIL_POINTS, TextLines,
};
use chainring_operators::source::Source;
use server::Prefix;

use crate::driver::{assert_fails, records, run, splits, utf16};
use crate::following::Follower;
use crate::rows::*;
use crate::staged::crash_and_resume;

fn new_prefix() -> Prefix {
    server::assert_is_this_process_connected();
    Prefix::new()
}

/// Without a restore after each record, which would take a request each.
fn at_once<S: Source>(source: S) -> Vec<S::Record> {
    let read = run(&source, splits(&source, 1).unwrap(), false).unwrap();
    assert_eq!(read.rejected, []);
    read.records
}

#[test]
#[ignore = "needs MinIO"]
fn every_format_comes_back_with_its_folders_and_nothing_else_is_left() {
    macro_rules! check {
        ($($format:ident $compression:ident),*) => {$(
            let (prefix, all) = (new_prefix(), [sales(9), vec![sale(9, "../a b+é")]].concat());
            let sink = $format::<Sale>::new(prefix.url("out")).compression(Compression::$compression);
            write(sink.folders_by_fields(["country"]), all.clone());
            assert_eq!(sorted(records($format::<Sale>::new(prefix.url("out")))), all);
            assert_eq!(prefix.names("").len(), 4);
        )*};
    }
    check!(Csv None, Csv Gzip, JsonLines Zstd, Parquet Snappy, Avro Gzip);
}

#[test]
#[ignore = "needs MinIO"]
fn large_objects_are_uploaded_in_parts_and_read_in_splits() {
    let (prefix, mut random) = (new_prefix(), fastrand::Rng::with_seed(1));
    let noise = String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(20_000));
    let all = Vec::from_iter((0..1200).map(|id: usize| (id, noise[id..][..9000].to_owned())));
    write(JsonLines::<(usize, String)>::new(prefix.url("json")), all.clone());
    write(Avro::new(prefix.url("avro")).compression(Compression::None), all.clone());
    write(Parquet::new(prefix.url("parquet")).compression(Compression::None), all.clone());
    let json = JsonLines::<(usize, String)>::new(prefix.url("json")).split_size(3 << 20);
    assert_eq!(splits(&json, 1).unwrap().len(), 4);
    assert!(at_once(json) == all);
    assert!(at_once(Avro::<(usize, String)>::new(prefix.url("avro")).split_size(3 << 20)) == all);
    assert!(at_once(Parquet::<(usize, String)>::new(prefix.url("parquet"))) == all);
}

#[test]
#[ignore = "needs MinIO"]
fn a_url_is_an_object_a_folder_or_a_pattern() {
    let prefix = new_prefix();
    for name in [
        "day/a.txt",
        "day/b.log",
        "day/_temporary/c.txt",
        "day/sub/d.txt",
        "day-2/e.txt",
        "day/.f.txt",
    ] {
        prefix.put(name, name.as_bytes());
    }
    prefix.put("wide.csv", &utf16("id\n7\n", u16::to_le_bytes));
    let read = |url: &str| at_once(TextLines::new(prefix.url(url))).join(" ");
    assert_eq!(read("day"), "day/a.txt day/b.log day/sub/d.txt");
    assert_eq!(read("day/"), read("day"));
    assert_eq!(read("day/a.txt"), "day/a.txt");
    assert_eq!(read("day*/*.txt"), "day/a.txt day-2/e.txt");
    assert_eq!(read("day/**/*.txt"), "day/a.txt day/sub/d.txt");
    assert_eq!(records(Csv::<(u8,)>::new(prefix.url("wide.csv")).encoding("latin1")), [(7,)]);
    assert_fails(TextLines::new(prefix.url("da")), "s3://tests/");
    assert_fails(TextLines::from_paths([prefix.url("day"), "local".into()]), "not both");
    assert_fails(TextLines::new("s3://no-such-bucket/day"), "NoSuchBucket");
}

#[test]
#[ignore = "needs MinIO"]
fn following_reads_each_of_over_a_thousand_objects_once() {
    let (prefix, mut follower) = (new_prefix(), Follower::new());
    let source = JsonLines::<u32>::new(prefix.url("in")).follow(Duration::ZERO);
    let put = |number: u32| prefix.put(&format!("in/{number:04}"), number.to_string().as_bytes());
    assert_eq!(follower.look(&source), [0; 0]);
    (1..=1100).for_each(put);
    assert_eq!(follower.look(&source), Vec::from_iter(1..=1100));
    [0, 7, 1101].into_iter().for_each(put);
    assert_eq!(follower.look(&source), [0, 1101]);

    prefix.put("in/done/0005", b"5");
    prefix.delete("in/0005");
    prefix.put("in/0006", b"6\n66");
    assert_eq!(follower.look(&source), [0; 0]);
    assert!(matches!(&follower.rejected[..], [it] if it.origin == Some(prefix.url("in/0006"))));
}

#[test]
#[ignore = "needs MinIO"]
fn an_object_that_changes_or_goes_before_it_is_read_is_reported() {
    let prefix = new_prefix();
    ["a", "b", "c"].into_iter().for_each(|name| prefix.put(name, b"1\n"));
    let source = JsonLines::<u32>::new(prefix.url(""));
    let found = splits(&source, 1).unwrap();
    prefix.put("a", b"2\n");
    prefix.delete("b");
    let read = run(&source, found, false).unwrap();
    assert_eq!(read.records, [1]);
    assert!(
        matches!(&read.complaints()[..], [a, b] if a.contains("other contents") && b.contains("no longer there"))
    );
}

#[test]
#[ignore = "needs MinIO"]
fn a_crash_at_any_step_loses_and_repeats_nothing() {
    for (point, pass) in STAGED_FAIL_POINTS.iter().flat_map(|point| [(point, 0), (point, 2)]) {
        let prefix = new_prefix();
        crash_and_resume(prefix.url("").as_ref(), point, pass, || {});
        assert_eq!(
            sorted(at_once(Parquet::<Sale>::new(prefix.url("")))),
            sales(12),
            "{point} {pass}"
        );
        let mut others = prefix.names("");
        others.retain(|name| !name.ends_with(".parquet"));
        assert_eq!(others, ["0/_SUCCESS", "1/_SUCCESS", "2/_SUCCESS"], "{point} {pass}");
    }
}
