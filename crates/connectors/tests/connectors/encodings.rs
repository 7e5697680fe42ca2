//! Text that is not UTF-8.

use std::io::Write;

use chainring_connectors::{Csv, JsonLines, Quoting, TextLines};
use chainring_operators::source::{Poll, SourceReader, SplitId};
use encoding_rs::{Encoding, GB18030, SHIFT_JIS, WINDOWS_1252};
use serde::{Deserialize, Serialize};

use crate::driver::{Folder, assert_fails, output, read, reader, records, run, splits, utf16};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    shop: String,
    sold: u32,
}

fn sale(shop: &str, sold: u32) -> Sale {
    Sale { shop: shop.to_owned(), sold }
}

fn encoded(encoding: &'static Encoding, text: &str) -> Vec<u8> {
    let (bytes, _, has_unmappable) = encoding.encode(text);
    assert!(!has_unmappable);
    bytes.into_owned()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn every_format_reads_the_encoding_that_it_is_given() {
    let folder = Folder::new();
    // In Shift JIS, these two characters end in the bytes of `\` and `|`.
    for (label, encoding, shop) in [
        ("latin-1", WINDOWS_1252, "Café €"),
        ("Shift_JIS", SHIFT_JIS, "ポ表"),
        ("gb18030", GB18030, "北京🙂"),
    ] {
        let two_lines = format!("{shop}\n{shop}");
        for end in ["\n", "\r\n", "\r"] {
            let text = [shop, "shop|sold", &format!("\"{two_lines}\"|1"), &format!("{shop}|2")];
            let bytes = encoded(encoding, &text.join(end));
            for path in [folder.file("t.csv.gz", gzip(&bytes)), folder.file("t.csv", bytes)] {
                let csv = Csv::<Sale>::new(path).encoding(label).quoting(Quoting::Backslash);
                assert_eq!(records(csv), [sale(&two_lines, 1), sale(shop, 2)]);
            }
        }

        let line = format!(r#"{{"shop":"{shop}","sold":3}}"#);
        let path = folder.file("t.jsonl", encoded(encoding, &[&*line; 3].join("\n")));
        let json = JsonLines::<Sale>::new(&path).encoding(label).split_size(7);
        assert_eq!(records(json), vec![sale(shop, 3); 3]);
        assert_eq!(records(TextLines::new(&path).encoding(label)), [&*line; 3]);
    }
}

#[test]
fn a_byte_order_mark_outranks_the_label() {
    let folder = Folder::new();
    let marked = "\u{feff}é\nü\n".as_bytes();
    for bytes in [marked.to_vec(), gzip(marked), utf16("é\nü\n", u16::to_be_bytes)] {
        for label in ["windows-1252", "utf-16"] {
            let lines = TextLines::new(folder.file("t", &bytes)).encoding(label).split_size(4);
            assert_eq!(records(lines), ["é", "ü"]);
        }
    }
}

#[test]
fn utf_16_needs_no_byte_order_mark_if_it_is_named() {
    let folder = Folder::new();
    // Both bytes of this character are those of a line end.
    let text = "shop,sold\n\u{a0a},1\nb,2\n";
    let (little, big) = (utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes));
    for (label, bytes) in [("utf-16le", &little[2..]), ("utf-16be", &big[2..])] {
        for path in [folder.file("t.csv.gz", gzip(bytes)), folder.file("t.csv", bytes)] {
            let sales = records(Csv::<Sale>::new(&path).encoding(label));
            assert_eq!(sales, [sale("\u{a0a}", 1), sale("b", 2)]);
            assert_fails(Csv::<Sale>::new(&path), "set the reader's `encoding`");
        }
    }
}

#[test]
fn a_job_can_be_given_an_encoding_when_it_is_restored() {
    let folder = Folder::new();
    let path = folder.file("t.csv", encoded(WINDOWS_1252, "shop,sold\nBar,1\nCafé,2\nPub,3\n"));
    let before = Csv::<Sale>::new(&path);
    let mut split = splits(&before, 1).unwrap().remove(0);
    assert_eq!(reader(&before).poll(SplitId(0), &mut split, &mut output(1)).unwrap(), Poll::More);

    let after = run(&Csv::<Sale>::new(&path).encoding("cp1252"), vec![split], true).unwrap();
    assert_eq!(after.records, [sale("Café", 2), sale("Pub", 3)]);
}

#[test]
fn bytes_that_are_no_character_cost_one_record_and_are_never_replaced() {
    let folder = Folder::new();
    let bytes = [&encoded(SHIFT_JIS, "shop,sold\n表")[..], b"\x81,1\nb,2\n"].concat();
    let found = read(Csv::<Sale>::new(folder.file("t.csv", bytes)).encoding("sjis"));
    assert_eq!(found.records, [sale("b", 2)]);
    assert!(
        found.complaints()[0].starts_with(r#"t.csv:2: field "shop": the text is not valid Sh"#)
    );
    assert!(format!("{:?}", found.rejected[0]).contains('表'));
}

#[test]
fn bad_bytes_in_a_field_that_is_not_read_cost_nothing() {
    let folder = Folder::new();
    let csv = folder.file("t.csv", b"note,shop,sold\n\"caf\xe9\",a,1\nx,caf\xe9,2\n");
    let json = b"{\"note\":\"\xe9\",\"shop\":\"a\",\"sold\":1}\n{\"shop\":\"\xe9\",\"sold\":2}";
    let json = folder.file("t.jsonl", json);
    for found in [
        read(Csv::<Sale>::new(&csv)),
        read(Csv::<Sale>::new(&csv).select(["shop", "sold"])),
        read(JsonLines::<Sale>::new(&json)),
        read(JsonLines::<Sale>::new(&json).select(["shop", "sold"])),
    ] {
        assert_eq!((&found.records[..], found.rejected.len()), (&[sale("a", 1)][..], 1));
        assert!(found.complaints()[0].ends_with("set the reader's `encoding`"));
    }
}

#[test]
fn a_wrong_or_missing_label_is_named() {
    let folder = Folder::new();
    let path = folder.file("t.csv", b"caf\xe9\n1\n");
    assert_fails(Csv::<(u8,)>::new(&path).select(["café"]), "set the reader's `encoding`");
    for label in ["klingon", "iso-2022-jp"] {
        assert_fails(TextLines::new(&path).encoding(label), "is no `encoding` that can be read");
    }
}
