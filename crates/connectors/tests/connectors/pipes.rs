use std::io::{PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::thread;

use chainring_connectors::{Csv, JsonLines, TextLines};
use chainring_operators::source::{Poll, Source, SourceReader, SplitId};

use crate::driver::{assert_fails, output, reader, run, splits};

/// What a shell makes for `<(command)`.
fn pipe() -> (String, PipeReader, PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    (format!("/dev/fd/{}", reader.as_raw_fd()), reader, writer)
}

#[test]
fn a_pipe_never_blocks_a_poll_and_outlives_its_readers() {
    let (path, _open, mut writer) = pipe();
    let source = Csv::<(String, u8)>::new(path).select(["name", "n"]);
    assert!(!source.replays() && !TextLines::stdin().replays());
    let mut split = splits(&source, 1).unwrap().remove(0);
    let mut out = output(1);
    assert_eq!(reader(&source).poll(SplitId(0), &mut split, &mut out).unwrap(), Poll::Pending);

    writer.write_all(b"Title\nn;name\n1;a\n2;b\n3;").unwrap();
    while reader(&source).poll(SplitId(0), &mut split, &mut out).unwrap() == Poll::Pending {
        thread::park();
    }
    assert_eq!(out.take().0, [("a".to_owned(), 1)]);

    writer.write_all(b"c\nx;d").unwrap();
    drop(writer);
    let rest = run(&source, vec![split], true).unwrap();
    assert_eq!(rest.records, [("b".to_owned(), 2), ("c".to_owned(), 3)]);
    assert!(rest.complaints()[0].ends_with(r#":6: field "n": "x" is not a number"#));
}

#[test]
fn a_pipe_may_be_compressed() {
    for pack in crate::compressed::PACKERS {
        let (path, _open, mut writer) = pipe();
        writer.write_all(&pack(b"one\ntwo\n")).unwrap();
        drop(writer);
        let source = TextLines::new(path);
        let read = run(&source, splits(&source, 1).unwrap(), true).unwrap();
        assert_eq!(read.records, ["one", "two"]);
    }
}

#[test]
fn a_pipe_reports_a_field_that_never_came() {
    let (path, _open, mut writer) = pipe();
    let feeding = thread::spawn(move || writer.write_all(&b"{\"amount\":1}\n".repeat(20_000)));
    assert_fails(JsonLines::<(Option<u8>,)>::new(path).select(["amout"]), "Did you mean");
    feeding.join().unwrap().unwrap();
}
