use std::io::Write;

use chainring_connectors::{Csv, JsonLines, TextLines};
use chainring_operators::source::{Poll, SourceReader, SplitId};

use crate::driver::{Folder, output, read, reader, records, run, splits, stored, utf16};

type Packer = fn(&[u8]) -> Vec<u8>;

pub const PACKERS: [Packer; 2] = [gzip, zstd];

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text).unwrap();
    packer.finish().unwrap()
}

fn zstd(text: &[u8]) -> Vec<u8> {
    zstd::encode_all(text, 1).unwrap()
}

/// Lines of a kilobyte that hold their number.
fn long_lines(count: usize) -> String {
    (0..count).map(|number| format!("{number:<1023}\n")).collect()
}

#[test]
fn a_compressed_file_reads_as_the_plain_one() {
    let folder = Folder::new();
    let text = "name;n\r\na;1,5\r\nb;x\r\nc;3\r\n";
    let from = |bytes| read(Csv::<(String, f64)>::new(folder.file("t", bytes)));
    let plain = from(text.into());
    assert_eq!((plain.records.len(), plain.rejected.len()), (2, 1));
    for pack in PACKERS {
        assert_eq!(from(pack(text.as_bytes())), plain);
        assert_eq!(from(pack(&utf16(text, u16::to_le_bytes))), plain);
        let joined = text.as_bytes().chunks(7).flat_map(pack).collect();
        assert_eq!(from(joined), plain);
    }
}

#[test]
fn a_compressed_file_is_one_split() {
    let folder = Folder::new();
    for pack in PACKERS {
        let source = JsonLines::<u8>::new(folder.file("t", pack(b"1\n2\n3\n"))).split_size(2);
        assert_eq!(splits(&source, 2).unwrap().len(), 1);
        assert_eq!(records(source), [1, 2, 3]);
    }
}

#[test]
fn a_damaged_file_gives_its_whole_records_and_says_what_is_lost() {
    let (folder, text) = (Folder::new(), long_lines(300));
    for pack in PACKERS {
        let packed = pack(text.as_bytes());
        let cut =
            [4, packed.len() / 2, packed.len() - 1].map(|it| (packed[..it].to_vec(), "cut off"));
        let spoilt = ([&packed[..], b"and what is no frame"].concat(), "damaged");
        for (bytes, cause) in cut.into_iter().chain([spoilt]) {
            let source = TextLines::new(folder.file("t", bytes));
            let read = run(&source, splits(&source, 1).unwrap(), false).unwrap();
            assert!(text.lines().take(read.records.len()).eq(&read.records));
            let [complaint] = &read.complaints()[..] else { panic!("{:?}", read.rejected) };
            let place = format!("after line {}", read.records.len());
            assert!(complaint.contains(cause) && complaint.contains(&place), "{complaint}");
            assert!(cause != "damaged" || read.records.len() == 300);
        }
    }
}

#[test]
fn zstd_may_have_the_longest_window() {
    let mut packer = zstd::Encoder::new(Vec::new(), 1).unwrap();
    packer.window_log(31).unwrap();
    packer.write_all(b"one\n").unwrap();
    let folder = Folder::new();
    assert_eq!(records(TextLines::new(folder.file("t", packer.finish().unwrap()))), ["one"]);
}

#[test]
fn a_restore_catches_up_over_several_polls() {
    let folder = Folder::new();
    let source = TextLines::new(folder.file("t", zstd(long_lines(9001).as_bytes())));
    let (mut first, mut split) = (reader(&source), splits(&source, 1).unwrap().remove(0));
    for _ in 0..3 {
        first.poll(SplitId(0), &mut split, &mut output(3000)).unwrap();
    }

    let (mut second, mut split, mut out) = (reader(&source), stored(&split), output(10));
    let polls = [(); 3].map(|()| second.poll(SplitId(0), &mut split, &mut out).unwrap());
    assert_eq!(polls, [Poll::More, Poll::More, Poll::Done]);
    assert_eq!(out.take().0, [format!("{:<1023}", 9000)]);
}

#[test]
fn many_files_take_turns_without_being_unpacked_again() {
    let (folder, packed) = (Folder::new(), zstd(long_lines(500).as_bytes()));
    let paths: Vec<_> = (0..40).map(|file| folder.file(&file.to_string(), &packed)).collect();
    let source = TextLines::from_paths(&paths);
    let (mut reader, mut splits) = (reader(&source), splits(&source, 1).unwrap());
    let mut next_lines = |room| {
        let polls = splits.iter_mut().enumerate().map(|(id, split)| {
            let mut out = output(room);
            reader.poll(SplitId(id), split, &mut out).unwrap();
            out.take().0[0].trim().to_owned()
        });
        polls.collect::<Vec<_>>()
    };
    assert_eq!(next_lines(300), ["0"; 40]);
    assert_eq!(next_lines(1), ["300"; 40]);
    #[cfg(target_os = "linux")]
    assert_eq!(folder.open_files(), 0);
    // Only what was kept of a file, in memory or on disk, can go on now.
    paths.iter().for_each(|path| std::fs::remove_file(path).unwrap());
    assert_eq!(next_lines(100), ["301"; 40]);
    assert_eq!(next_lines(1), ["401"; 40]);
}
