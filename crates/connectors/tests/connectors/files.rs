use std::time::Duration;

use chainring_connectors::{JsonLines, Rate, TextLines};
use chainring_operators::source::{Discovery, Found, Poll, Source, SourceReader, SplitId};

use crate::driver::{
    Folder, assert_fails, output, read, reader, records, run, splits, stored, utf16,
};

#[test]
fn paths_are_files_patterns_or_directories() {
    let folder = Folder::new();
    for name in ["b.txt", "a.txt", "sub/c.log", ".hidden.txt", "_tmp/d.log", "odd [1]/e.log"] {
        folder.file(name, name);
    }
    let found =
        |paths: &[&str]| records(TextLines::from_paths(paths.iter().map(|p| folder.path(p))));
    assert_eq!(found(&[""]), ["a.txt", "b.txt", "odd [1]/e.log", "sub/c.log"]);
    assert_eq!(found(&["*.txt"]), ["a.txt", "b.txt"]);
    assert_eq!(found(&["odd [1]/e.log", "s*"]), ["odd [1]/e.log", "sub/c.log"]);
    assert_eq!(found(&["**/*.log"]), ["odd [1]/e.log", "sub/c.log"]);
    assert_eq!(found(&["_*/*.log"]), ["_tmp/d.log"]);
    assert_eq!(found(&["b.txt", "sub/../*.txt"]), ["b.txt", "a.txt"]);

    assert_fails(TextLines::new(folder.path("*.csv")), "no file matches");
    assert_fails(TextLines::new(folder.path("absent")), "absent: ");
    assert_fails(TextLines::new(Folder::new().path("")), "there is no file to read in");
    assert_fails(TextLines::new(folder.path("a.txt")).roll_size(1), "an option for writing");
}

#[test]
fn a_path_may_be_a_file_uri() {
    let folder = Folder::new();
    folder.file("a b/t", "one");
    let uri = format!("file://{}a%20b", folder.path("").display());
    assert_eq!(records(TextLines::new(&uri)), ["one"]);
    assert_eq!(records(TextLines::new(uri + "/*")), ["one"]);
    assert_fails(TextLines::new("hdfs://host/t"), "hdfs://host/t");
}

#[test]
fn every_line_is_in_one_split_wherever_the_cuts_fall() {
    let folder = Folder::new();
    let text = "one\n\nthré\r\n0123456789\n01234567890\n\nlast";
    for bytes in [text.into(), utf16(text, u16::to_le_bytes)] {
        let path = folder.file("t.txt", bytes);
        for size in 1..50 {
            let found = read(TextLines::new(&path).split_size(size).max_record_size(10));
            assert_eq!(found.records, ["one", "", "thré", "0123456789", "", "last"]);
            assert_eq!(
                found.complaints(),
                ["t.txt:5: the record is longer than 10 bytes, the reader's `max_record_size`"]
            );
        }
    }
}

#[test]
fn cuts_do_not_depend_on_parallelism() {
    let folder = Folder::new();
    let source = TextLines::new(folder.file("t.txt", "line\n".repeat(100))).split_size(64);
    assert_eq!([1, 7].map(|parallelism| splits(&source, parallelism).unwrap().len()), [8, 8]);
}

#[test]
fn a_huge_line_is_refused_before_it_is_read() {
    let folder = Folder::new();
    let path = folder.file("t.txt", "");
    std::fs::File::options().write(true).open(&path).unwrap().set_len(1 << 30).unwrap();
    let source = TextLines::new(path).split_size(u64::MAX);
    let (mut split, mut out) = (splits(&source, 1).unwrap().remove(0), output(1));
    assert_eq!(reader(&source).poll(SplitId(0), &mut split, &mut out).unwrap(), Poll::More);
    let rejected = out.take().1.remove(0);
    assert!(rejected.reason.contains("longer than 16 MiB"));
    assert_eq!(rejected.record.len(), 1024);
}

#[test]
fn splits_may_be_polled_in_any_order_with_few_files_open() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(5));
    (0..300).for_each(|file| drop(folder.file(&format!("{file:03}"), "0\n1\n2\n")));
    let source = TextLines::new(folder.path(""));
    let (mut reader, mut splits) = (reader(&source), splits(&source, 1).unwrap());
    let mut order: Vec<_> = (0..splits.len()).collect();
    for line in ["0", "1", "2"] {
        random.shuffle(&mut order);
        for &id in &order {
            let mut out = output(1);
            reader.poll(SplitId(id), &mut splits[id], &mut out).unwrap();
            assert_eq!(out.take().0, [line]);
        }
    }
    #[cfg(target_os = "linux")]
    assert!((1..=32).contains(&folder.open_files()));
}

#[test]
fn a_restore_accepts_a_file_that_has_grown_and_refuses_another() {
    let folder = Folder::new();
    let source = TextLines::new(folder.file("t.txt", "one\ntwo\n"));
    let mut split = splits(&source, 1).unwrap().remove(0);
    reader(&source).poll(SplitId(0), &mut split, &mut output(1)).unwrap();
    let refusal = || reader(&source).restored(&stored(&split)).unwrap_err().to_string();

    folder.file("t.txt", "one\n");
    assert!(refusal().contains("t.txt: it had 8 bytes and now has 4"));
    folder.file("t.txt", "one\nsix\nten\n");
    assert!(refusal().contains("t.txt: it has other contents"));
    std::fs::remove_file(folder.path("t.txt")).unwrap();
    assert!(refusal().contains("t.txt"));
    folder.file("t.txt", "one\ntwo\nten\n");
    assert_eq!(run(&source, vec![split], true).unwrap().records, ["two"]);
}

#[test]
fn a_restore_finds_its_files_under_another_mount_point() {
    let [old, new] = [(); 2].map(|()| Folder::new());
    for day in ["1", "2"] {
        old.file(&format!("day={day}/part"), format!("{day}\n"));
        new.file(&format!("day={day}/part"), format!("{day}\n"));
    }
    let splits = splits(&TextLines::new(old.path("")), 1).unwrap();
    drop(old);
    let source = TextLines::new(new.path(""));
    splits.iter().for_each(|split| reader(&source).restored(split).unwrap());
    assert_eq!(run(&source, splits, true).unwrap().records, ["1", "2"]);
}

#[test]
fn a_restore_refuses_to_go_on_with_a_file_that_is_no_longer_an_input() {
    let folder = Folder::new();
    let [old, new] = ["old.txt", "new.txt"].map(|name| TextLines::new(folder.file(name, "one\n")));
    let split = splits(&old, 1).unwrap().remove(0);
    for source in [new, TextLines::stdin()] {
        let refusal = reader(&source).restored(&split).unwrap_err().to_string();
        assert!(refusal.contains("old.txt, which is not among its inputs"), "{refusal}");
    }
    reader(&TextLines::new(folder.path("./*.txt"))).restored(&split).unwrap();
}

#[test]
fn a_file_that_is_cut_while_it_is_read_is_rejected() {
    let folder = Folder::new();
    let source = TextLines::new(folder.file("t.txt", "line\n".repeat(100_000)));
    let (mut reader, mut split) = (reader(&source), splits(&source, 1).unwrap().remove(0));
    reader.poll(SplitId(0), &mut split, &mut output(1)).unwrap();
    folder.file("t.txt", "");
    let mut out = output(100_000);
    assert_eq!(reader.poll(SplitId(0), &mut split, &mut out).unwrap(), Poll::Done);
    let (records, rejected) = out.take();
    let lost = 500_000 - 5 * (1 + records.len());
    let reason =
        format!("it has become shorter since the job found it: {lost} of its 500000 bytes");
    assert!(rejected[0].reason.contains(&reason), "{rejected:?}");
}

#[test]
fn a_later_file_may_lack_a_selected_field_though_the_folder_was_emptied() {
    let folder = Folder::new();
    let source = JsonLines::<(Option<u8>,)>::new(folder.path("")).select(["tip"]);
    let (source, mut seen) = (source.follow(Duration::ZERO), Default::default());
    let mut look = || source.discover(&mut seen, &mut Discovery::new(1)).unwrap();
    let first = folder.file("a", r#"{"tip":1}"#);
    look();
    std::fs::remove_file(first).unwrap();
    look();
    folder.file("b", r#"{"fare":1}"#);
    assert_eq!(look(), Found::SoFar(Duration::ZERO));
}

#[test]
fn sources_share_a_rate() {
    let (folder, rate) = (Folder::new(), Rate::per_second(0.001));
    let given = ["a", "b"].map(|name| {
        let source = TextLines::new(folder.file(name, "1\n2\n")).rate(rate.clone());
        let (mut split, mut out) = (splits(&source, 1).unwrap().remove(0), output(10));
        let poll = reader(&source).poll(SplitId(0), &mut split, &mut out).unwrap();
        assert!(matches!(poll, Poll::Throttled(_)));
        out.take().0.len()
    });
    assert_eq!(given, [1, 0]);
    assert_eq!(records(TextLines::new(folder.path("")).rate(1e6)), ["1", "2", "1", "2"]);
}
