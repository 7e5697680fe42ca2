use std::fs;

use chainring_connectors::{Avro, Compression, Timestamp};
use chainring_operators::sink::{Sink, SinkWriter};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::driver::{Folder, read, records, run, splits};
use crate::rows::*;

/// A file as `apache-avro` writes it, with three records in a block.
pub fn in_blocks(ids: std::ops::Range<i32>) -> Vec<u8> {
    let schema = r#"{"type": "record", "name": "Id", "fields": [{"name": "id", "type": "int"}]}"#;
    let schema = apache_avro::Schema::parse_str(schema).unwrap();
    let mut writer = apache_avro::Writer::builder()
        .schema(&schema)
        .writer(Vec::new())
        .marker(MARKER)
        .build()
        .unwrap();
    for id in ids {
        writer.append_ser(Id { id }).unwrap();
        if id % 3 == 2 {
            writer.flush().unwrap();
        }
    }
    writer.into_inner().unwrap()
}

const MARKER: [u8; 16] = *b"sixteen bytes...";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Id {
    pub id: i32,
}

pub fn ids(records: &[Id]) -> Vec<i32> {
    records.iter().map(|record| record.id).collect()
}

fn block_starts(bytes: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(bytes, &MARKER).map(|at| at + 16).collect()
}

#[test]
fn every_kind_of_value_comes_back_in_every_codec() {
    for compression in
        [Compression::None, Compression::Gzip, Compression::Zstd, Compression::Snappy]
    {
        let folder = Folder::new();
        write(Avro::new(folder.path("")).compression(compression), everything());
        assert_eq!(records(Avro::<Everything>::new(folder.path(""))), everything());
    }
}

#[test]
fn large_and_small_segments_make_one_file_in_order() {
    let folder = Folder::new();
    let mut writer = Avro::<(u32, String)>::new(folder.path("")).writer(&subtask(0, 1)).unwrap();
    let record = |id: u32| (id, "x".repeat(5000));
    for id in 0..500 {
        writer.write(record(id), None).unwrap();
        if [3, 5, 400, 402].contains(&id) {
            checkpoint::<(u32, String), _>(&mut writer, false);
        }
    }
    checkpoint::<(u32, String), _>(&mut writer, true);
    let source = Avro::<(u32, String)>::new(folder.path(""));
    assert_eq!(files(&folder.path("")).len(), 1);
    assert!(
        run(&source, splits(&source, 1).unwrap(), false)
            .unwrap()
            .records
            .into_iter()
            .eq((0..500).map(record))
    );
}

#[test]
fn splits_of_any_size_give_each_record_once() {
    let folder = Folder::new();
    let path = folder.file("t", in_blocks(0..20));
    for size in (1..60).chain([u64::MAX]) {
        assert_eq!(
            ids(&records(Avro::new(&path).split_size(size))),
            Vec::from_iter(0..20),
            "{size}"
        );
    }
}

#[test]
fn a_damaged_block_costs_only_its_records() {
    let (folder, good) = (Folder::new(), in_blocks(0..9));
    let second = block_starts(&good)[1];
    // Three records in a terabyte.
    let huge =
        [&good[..second], &[6, 0x80, 0x80, 0x80, 0x80, 0x80, 0x40], &good[second + 2..]].concat();
    let read = read(Avro::new(folder.file("t", huge)));
    assert_eq!(ids(&read.records), [0, 1, 2, 6, 7, 8]);
    let [complaint] = &read.complaints()[..] else { panic!("{read:?}") };
    assert!(
        complaint.contains(&format!("the block at byte {second}"))
            && complaint.contains("claims 1099511627776 bytes"),
        "{complaint}"
    );
}

#[test]
fn a_file_that_is_cut_off_anywhere_gives_its_whole_blocks_and_says_so() {
    let (folder, good) = (Folder::new(), in_blocks(0..9));
    let starts = block_starts(&good);
    for length in 0..good.len() {
        let read = read(Avro::new(folder.file("t", &good[..length])));
        let whole = starts[1..].iter().filter(|end| **end <= length).count() as i32;
        assert_eq!(ids(&read.records), Vec::from_iter(0..3 * whole), "{length}");
        assert_eq!(read.rejected.len(), usize::from(!starts.contains(&length)), "{length}");
        assert!(read.complaints().iter().all(|it| it.contains("cut off")), "{read:?}");
    }
}

#[test]
fn no_changed_byte_makes_the_reader_panic_or_hang() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(14));
    write(Avro::new(folder.path("good")).compression(Compression::None), everything());
    let good = fs::read(&files(&folder.path("good"))[0]).unwrap();
    let mut noticed = 0;
    for _ in 0..600 {
        let mut bytes = good.clone();
        bytes[random.usize(..good.len())] = random.u8(..);
        let source = Avro::<Everything>::new(folder.file("t", bytes));
        noticed += run(&source, splits(&source, 1).unwrap(), false).unwrap().rejected.len().min(1);
    }
    assert!(noticed > 300, "{noticed}");
}

fn record(fields: Value) -> String {
    json!({"type": "record", "name": "Row", "fields": fields}).to_string()
}

#[test]
fn a_wrong_field_is_named_and_costs_only_its_record() {
    let folder = Folder::new();
    let schema = record(
        json!([{"name": "more", "type": "string", "default": ""}, {"name": "id", "type": ["null", "string", "long"]}]),
    );
    write(
        Avro::new(folder.path("")).schema(schema),
        [json!({"id": 1}), json!({"id": "two"}), json!({"id": null}), json!({"id": 4})],
    );
    let read = read(Avro::new(folder.path("")));
    assert_eq!(ids(&read.records), [1, 4]);
    let complaints = read.complaints();
    assert!(
        complaints[0].contains(r#", record 2: field "id": invalid type: string "two""#),
        "{complaints:?}"
    );
    assert!(complaints[1].contains(r#"field "id": it is null"#), "{complaints:?}");
}

#[test]
fn a_writers_schema_is_resolved_against_the_readers() {
    let folder = Folder::new();
    let colour = |symbols: &[&str]| json!({"type": "enum", "name": "Colour", "symbols": symbols, "default": symbols[0]});
    let time = |unit: &str| json!({"type": "long", "logicalType": format!("timestamp-{unit}")});
    let written = record(json!([
        {"name": "dropped", "type": "boolean"}, {"name": "old", "type": "int"},
        {"name": "colour", "type": colour(&["RED", "MAUVE"])}, {"name": "at", "type": time("micros")},
    ]));
    write(
        Avro::new(folder.path("")).schema(written),
        [
            json!({"dropped": true, "old": 5, "colour": "MAUVE", "at": "2024-01-01T00:00:00.000001Z"}),
        ],
    );
    let wanted = |more: Value| {
        record(json!([
            {"name": "at", "type": time("millis")}, {"name": "colour", "type": colour(&["OTHER", "RED"])},
            {"name": "new", "aliases": ["old"], "type": ["null", "double"]}, more,
        ]))
    };
    let source = |more| Avro::<Value>::new(folder.path("")).schema(wanted(more));
    assert_eq!(
        records(source(json!({"name": "since", "type": time("micros"), "default": 1000}))),
        [
            json!({"at": "2024-01-01T00:00:00.000001Z", "colour": "OTHER", "new": 5.0, "since": "1970-01-01T00:00:00.001Z"})
        ]
    );
    assert!(
        read(source(json!({"name": "since", "type": "int"}))).complaints()[0]
            .contains(r#"field "since": the writer's schema lacks it"#)
    );
}

#[test]
fn a_schema_of_the_users_takes_named_recursive_and_logical_types() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Link {
        cents: f64,
        id: String,
        at: Timestamp,
        next: Option<Box<Link>>,
    }
    let schema = json!({"type": "record", "name": "Link", "namespace": "a.b", "fields": [
        {"name": "next", "type": ["null", "Link"]},
        {"name": "cents", "type": {"type": "fixed", "name": "Money", "size": 5, "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "id", "type": {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    ]});
    let link = |cents, next| Link {
        cents,
        id: "01020304-0506-4708-890a-0b0c0d0e0f10".into(),
        at: Timestamp::from_millis(5),
        next,
    };
    let (folder, chain) = (Folder::new(), link(-0.07, Some(link(1.5, None).into())));
    write(Avro::new(folder.path("")).schema(schema.to_string()), [chain.clone()]);
    assert_eq!(records(Avro::<Link>::new(folder.path(""))), [chain]);
    assert_refused(
        Avro::new(folder.path("")),
        (u64::MAX,),
        r#"field "f0": 18446744073709551615 does not fit"#,
    );
}
