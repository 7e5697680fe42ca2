use std::fs;
use std::path::Path;
use std::sync::Arc;

use chainring_chain::memory::Budget;
use chainring_connectors::arrow_array::types::Int32Type;
use chainring_connectors::arrow_array::{
    ArrayRef, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use chainring_connectors::arrow_schema::{DataType, Field, Schema};
use chainring_connectors::{ArrowBatch, Change, Compression, Parquet, ParquetBatches, Timestamp};
use chainring_operators::sink::{Sink, SinkWriter};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{WriterProperties, WriterVersion};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::driver::{Folder, read, records, run, splits, stored};
use crate::rows::*;

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

/// As the `parquet` crate writes it, with two rows in a row group.
fn foreign(batch: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn footer(path: &Path) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(path).unwrap()).unwrap()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Id {
    id: u8,
}

fn ids(records: &[Id]) -> Vec<u8> {
    records.iter().map(|record| record.id).collect()
}

#[test]
fn every_kind_of_value_comes_back_in_every_codec() {
    for compression in
        [Compression::None, Compression::Gzip, Compression::Zstd, Compression::Snappy]
    {
        let folder = Folder::new();
        write(Parquet::new(folder.path("")).compression(compression), everything());
        assert_eq!(records(Parquet::<Everything>::new(folder.path(""))), everything());
    }
}

#[test]
fn times_with_nanoseconds_large_integers_tuples_and_changes_come_back() {
    let folder = Folder::new();
    let instant: jiff::Timestamp = "1969-12-31T23:59:59.999999999Z".parse().unwrap();
    let row =
        (instant, jiff::civil::datetime(2024, 3, 31, 2, 30, 0, 1), u64::MAX, -10_i128.pow(37), 'é');
    write(Parquet::new(folder.path("a")), [row]);
    assert_eq!(records(Parquet::new(folder.path("a"))).pop(), Some(row));

    let changes = [
        Change::Insert(sale(1, "DE")),
        Change::Update { before: None, after: sale(1, "FR") },
        Change::Delete(Id { id: 1 }),
    ];
    write(Parquet::new(folder.path("b")), changes.clone());
    assert_eq!(records(Parquet::<Change<Sale, Id>>::new(folder.path("b"))), changes);
}

#[test]
fn a_value_that_would_change_is_refused_by_its_field() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Priced {
        price: f64,
        note: Option<Option<u8>>,
    }
    let (folder, priced) = (Folder::new(), |price, note| Priced { price, note });
    let sink = || Parquet::new(folder.path("")).decimal("price", 4, 2);
    assert_refused(
        sink(),
        priced(0.125, None),
        r#"field "price": "0.125" does not fit DECIMAL(4, 2)"#,
    );
    assert_refused(sink(), priced(100.0, None), "does not fit DECIMAL(4, 2)");
    assert_refused(sink(), priced(f64::NAN, None), "does not fit DECIMAL(4, 2)");
    assert_refused(sink(), priced(1.0, Some(None)), r#"field "note": a `Some` of nothing"#);
    assert_refused(sink().decimal("prize", 4, 2), priced(1.0, None), r#"Did you mean "price"?"#);
    write(sink(), [priced(-99.9, None)]);
    assert_eq!(
        records(Parquet::<Value>::new(folder.path(""))),
        [json!({"price": "-99.90", "note": null})]
    );
}

#[test]
fn a_type_that_does_not_show_its_columns_takes_a_schema() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Tagged {
        #[serde(flatten)]
        sale: Sale,
        tag: u8,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Tree(Vec<Tree>);
    let (folder, tagged) = (Folder::new(), Tagged { sale: sale(1, "DE"), tag: 2 });
    assert_refused(Parquet::new(folder.path("")), tagged.clone(), "give the sink a `schema`");
    assert_refused(Parquet::new(folder.path("")), (Tree(vec![]),), "it holds itself");

    let time = DataType::Timestamp(
        chainring_connectors::arrow_schema::TimeUnit::Microsecond,
        Some("UTC".into()),
    );
    let columns = [
        ("tag", DataType::Int32),
        ("at", time),
        ("country", DataType::Utf8),
        ("id", DataType::Int64),
    ];
    let schema = |count| {
        Schema::new(Vec::from_iter(
            columns[..count].iter().map(|it| Field::new(it.0, it.1.clone(), false)),
        ))
    };
    assert_refused(
        Parquet::new(folder.path("")).schema(schema(3)),
        tagged.clone(),
        r#"field "id": the schema has no place"#,
    );
    write(Parquet::new(folder.path("")).schema(schema(4)), [tagged.clone()]);
    assert_eq!(records(Parquet::<Tagged>::new(folder.path(""))), [tagged]);
}

#[test]
fn files_with_added_reordered_and_widened_columns_read_together() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Named {
        user_id: i64,
        name: Option<String>,
    }
    let folder = Folder::new();
    folder.file("a", foreign(&batch(vec![("user_id", Arc::new(Int32Array::from(vec![1])))])));
    folder.file(
        "b",
        foreign(&batch(vec![
            ("more", numbers([0])),
            ("name", texts(&["x"])),
            ("UserId", numbers([2])),
        ])),
    );
    let expected = [Named { user_id: 1, name: None }, Named { user_id: 2, name: Some("x".into()) }];
    assert_eq!(records(Parquet::<Named>::new(folder.path(""))), expected);

    let schema = Arc::new(Schema::new(vec![
        Field::new("user_id", DataType::Int64, false),
        Field::new("name", DataType::Utf8, true),
    ]));
    let of = |id, name: Option<&str>| {
        ArrowBatch(
            RecordBatch::try_new(
                schema.clone(),
                vec![numbers([id]), Arc::new(StringArray::from(vec![name]))],
            )
            .unwrap(),
        )
    };
    assert_eq!(
        records(ParquetBatches::new(folder.path("")).schema(schema.clone())),
        [of(1, None), of(2, Some("x"))]
    );
}

#[test]
fn each_row_group_is_a_split_and_a_bad_row_costs_only_itself() {
    let folder = Folder::new();
    let source = || {
        Parquet::<Id>::new(
            folder.file("t", foreign(&batch(vec![("id", numbers([1, 2, 3, 400, 5]))]))),
        )
    };
    assert_eq!(splits(&source(), 1).unwrap().len(), 3);
    let read = read(source());
    assert_eq!(ids(&read.records), [1, 2, 3, 5]);
    assert_eq!(
        read.complaints(),
        [r#"t, row 4: field "id": invalid value: integer `400`, expected u8"#]
    );
    assert_eq!(read.rejected[0].record, r#"{"id":400}"#);
}

#[test]
fn a_restore_finds_its_row_among_the_pages_of_a_list_column() {
    let (folder, list) = (Folder::new(), |row: i32| Vec::from_iter(row..row + row % 5));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(
        (0..60).map(|row| Some(list(row).into_iter().map(Some))),
    );
    let batch = batch(vec![("id", numbers(0..60)), ("list", Arc::new(lists))]);
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let pages = WriterProperties::builder().set_writer_version(version).set_write_batch_size(7);
        let properties = pages.set_data_page_row_count_limit(7).build();
        let mut file = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        file.write(&batch).unwrap();
        let source = Parquet::<(i32, Vec<i32>)>::new(folder.file("t", file.into_inner().unwrap()));
        assert_eq!(records(source), Vec::from_iter((0..60).map(|row| (row, list(row)))));
    }
}

#[test]
fn a_time_keeps_its_meaning_whatever_its_unit() {
    let folder = Folder::new();
    let micros = Arc::new(TimestampMicrosecondArray::from(vec![-1]).with_timezone("+02:00"));
    let path = folder.file("t", foreign(&batch(vec![("at", micros)])));
    assert_eq!(records(Parquet::<(Timestamp,)>::new(&path)), [(Timestamp::from_millis(-1),)]);
    assert_eq!(records(Parquet::<(String,)>::new(&path))[0].0, "1969-12-31T23:59:59.999999Z");
    assert!(read(Parquet::<(i64,)>::new(&path)).complaints()[0].contains("would be ambiguous"));
}

/// Spoils the start of one column's chunk in one row group.
fn spoil(path: &Path, group: usize, column: usize, with: &[u8]) {
    let start = footer(path).row_group(group).column(column).byte_range().0 as usize;
    let mut bytes = fs::read(path).unwrap();
    bytes[start..start + with.len()].copy_from_slice(with);
    fs::write(path, bytes).unwrap();
}

#[test]
fn damage_costs_its_row_group_and_only_if_the_type_names_the_column() {
    let folder = Folder::new();
    let path =
        folder.file("t", foreign(&batch(vec![("other", numbers(1..=6)), ("id", numbers(1..=6))])));
    spoil(&path, 0, 0, &[0xFF; 8]);
    assert_eq!(ids(&records(Parquet::new(&path))), [1, 2, 3, 4, 5, 6]);

    // A page of a gibibyte.
    spoil(&path, 1, 1, &[0x15, 0, 0x15, 0x80, 0x80, 0x80, 0x80, 0x08, 0x15, 2]);
    let read = read(Parquet::new(&path));
    assert_eq!(ids(&read.records), [1, 2, 5, 6]);
    let [complaint] = &read.complaints()[..] else { panic!("{read:?}") };
    assert!(
        complaint.contains("its rows 3 to 4") && complaint.contains("claims 1073741824 bytes"),
        "{complaint}"
    );
}

#[test]
fn a_file_that_cannot_be_read_is_one_bad_record() {
    let (folder, good) = (Folder::new(), foreign(&batch(vec![("id", numbers([7]))])));
    folder.file("a-cut", &good[..good.len() - 1]);
    folder.file("b-empty", "");
    folder.file("c-huge", [&good[..good.len() - 8], b"\xF0\xFF\xFF\xFFPAR1"].concat());
    folder.file("d-other", foreign(&batch(vec![("ids", numbers([1]))])));
    folder.file("e-text", "id\n1\n2\n3\n4\n");
    folder.file("f-good", &good);
    let read = read(Parquet::new(folder.path("")));
    assert_eq!(ids(&read.records), [7]);
    let causes = [
        "cut off",
        "cut off",
        "claims 4294967280 bytes",
        r#"no column "id""#,
        "not a Parquet file",
    ];
    assert_eq!(read.rejected.len(), causes.len());
    for (complaint, cause) in read.complaints().iter().zip(causes) {
        assert!(complaint.contains(cause), "{complaint}");
    }
}

#[test]
fn a_file_that_was_cut_off_is_read_once_it_is_completed() {
    let (folder, good) = (Folder::new(), foreign(&batch(vec![("id", numbers(1..=3))])));
    let source = Parquet::<Id>::new(folder.file("t", &good[..50]));
    let found = splits(&source, 1).unwrap();
    folder.file("t", &good);
    assert_eq!(ids(&run(&source, found, true).unwrap().records), [1, 2, 3]);
}

#[test]
fn no_changed_byte_makes_the_reader_panic_or_hang() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(14));
    write(Parquet::new(folder.path("good")).compression(Compression::None), everything());
    let good = fs::read(&files(&folder.path("good"))[0]).unwrap();
    let mut noticed = 0;
    for _ in 0..400 {
        let mut bytes = good.clone();
        bytes[random.usize(..good.len())] = random.u8(..);
        let source = Parquet::<Everything>::new(folder.file("t", bytes));
        noticed += run(&source, splits(&source, 1).unwrap(), false).unwrap().rejected.len().min(1);
    }
    assert!(noticed > 40, "{noticed}");
}

#[test]
fn a_file_spans_checkpoints_and_its_row_groups_follow_the_budget() {
    let groups = |budget: usize, rows: u32, checkpoint_every: u32| {
        let (folder, mut subtask) = (Folder::new(), subtask(0, 1));
        subtask.budget = Budget::new(budget);
        let mut writer = Parquet::<(u32, String)>::new(folder.path(""))
            .compression(Compression::None)
            .writer(&subtask)
            .unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let noise =
            String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(1 << 20));
        let record = |id: u32| (id, noise[id as usize * 97..][..10_000].to_owned());
        for id in 0..rows {
            writer.write(record(id), None).unwrap();
            if id % checkpoint_every == 0 {
                checkpoint::<(u32, String), _>(&mut writer, false);
            }
        }
        checkpoint::<(u32, String), _>(&mut writer, true);
        let [file] = &files(&folder.path(""))[..] else { panic!("there should be one file") };
        let source = Parquet::<(u32, String)>::new(file);
        assert!(
            run(&source, splits(&source, 1).unwrap(), false)
                .unwrap()
                .records
                .into_iter()
                .eq((0..rows).map(record))
        );
        Vec::from_iter(footer(file).row_groups().iter().map(|group| group.total_byte_size() >> 20))
    };
    assert_eq!(groups(1 << 30, 300, 10).len(), 1);
    let (small, copied) = (groups(32 << 20, 2000, u32::MAX), groups(288 << 20, 2000, u32::MAX));
    assert!(small.len() >= 4 && small.iter().all(|megabytes| *megabytes <= 5), "{small:?}");
    assert!(
        copied.iter().filter(|megabytes| (8..=9).contains(*megabytes)).count() == 2,
        "{copied:?}"
    );
}

#[test]
fn batches_go_into_folders_and_come_back() {
    let folder = Folder::new();
    let all =
        ArrowBatch(batch(vec![("id", numbers(1..=3)), ("year", numbers([2024, 2025, 2024]))]));
    assert_eq!(stored(&all), all);
    write(ParquetBatches::new(folder.path("")).folders_by_fields(["year"]), [all.clone()]);
    let of = |ids: &[i64], year| {
        ArrowBatch(batch(vec![
            ("id", numbers(ids.to_vec())),
            ("year", numbers(vec![year; ids.len()])),
        ]))
    };
    assert_eq!(
        records(ParquetBatches::new(folder.path("")).schema(all.schema())),
        [of(&[1, 3], 2024), of(&[2], 2025)]
    );
    assert_eq!(records(ParquetBatches::new(folder.path("")))[1].column(1), &texts(&["2025"]));

    let other = ArrowBatch(batch(vec![("id", texts(&["1"]))]));
    let error = try_write(ParquetBatches::new(folder.path("")), [all, other]).unwrap_err();
    assert!(error.to_string().contains("the sink's are"), "{error}");
}
