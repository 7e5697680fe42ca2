//! Folders by field and by time, compression, and markers.

use std::collections::BTreeMap;
use std::path::Path;

use chainring_chain::END_OF_TIME;
use chainring_chain::memory::Budget;
use chainring_connectors::{Avro, Compression, Csv, JsonLines, Parquet, TextLines};
use chainring_operators::sink::{Sink, SinkWriter};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::driver::{Folder, read, records, run, splits};
use crate::rows::*;

fn awkward() -> Vec<Sale> {
    let countries = [
        "DE",
        "",
        "..",
        "../../up",
        "a/b",
        "NA",
        "%41",
        "x=y",
        " ",
        "Å\n",
        "__HIVE_DEFAULT_PARTITION__",
    ];
    let named = (1..).zip(countries).map(|(id, country)| sale(id, country));
    [Sale { country: None, ..sale(0, "") }].into_iter().chain(named).collect()
}

macro_rules! each_format {
    ($check:ident) => {
        $check!(Csv);
        $check!(JsonLines);
        $check!(Parquet);
        $check!(Avro);
    };
}

#[test]
fn any_value_is_one_folder_and_comes_back_as_its_field() {
    macro_rules! check {
        ($format:ident) => {
            let folder = Folder::new();
            write($format::<Sale>::new(folder.path("out")).folders_by_fields(["country", "id"]), awkward());
            let depths = files(&folder.path("")).into_iter().map(|it| it.strip_prefix(folder.path("out")).unwrap().iter().count());
            assert_eq!(Vec::from_iter(depths), vec![3; awkward().len()]);
            assert_eq!(sorted(records($format::<Sale>::new(folder.path("out")))), awkward());
            assert_eq!(records($format::<Sale>::new(folder.path("out/country=DE"))), [sale(1, "DE")]);
            let bare = records($format::<Value>::new(folder.path("out/country=DE")).without_folder_fields());
            assert_eq!(bare, [json!({"at": "2023-11-14T22:13:20.001Z"})]);
            assert_refused($format::new(folder.path("x")).folders_by_fields(["county"]), sale(1, ""), r#"Did you mean "country"?"#);
            assert_refused($format::new(folder.path("x")).folders_by_fields(["country"]), sale(1, &"/".repeat(90)), "over 255 bytes");
        };
    }
    each_format!(check);
}

#[test]
fn a_files_own_field_counts_before_its_folders_and_a_bad_folder_is_named() {
    let folder = Folder::new();
    let (csv, json) =
        (folder.file("c/id=x/n=2/m=3/t", "m\n4\n"), folder.file("j/id=x/n=2/m=3/t", r#"{"m": 4}"#));
    assert_eq!(records(Csv::<(u8, u8)>::new(&csv).select(["n", "m"])), [(2, 4)]);
    assert_eq!(records(JsonLines::<(u8, u8)>::new(&json).select(["n", "m"])), [(2, 4)]);
    assert_eq!(records(JsonLines::<Value>::new(&json)), [json!({"m": 4})]);
    assert_eq!(records(JsonLines::<Value>::new(folder.path("j/id=x"))), [json!({"m": 4, "n": 2})]);
    assert_eq!(
        records(JsonLines::<BTreeMap<String, u8>>::new(folder.path("j"))),
        [[("m".to_owned(), 4)].into()]
    );
    assert!(
        read(JsonLines::<crate::avro::Id>::new(&json)).complaints()[0]
            .contains(r#"field "id": "x" is not a whole number"#)
    );
}

#[test]
fn a_flattened_field_comes_back_from_its_folder_as_a_number_or_as_text() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Place {
        year: Option<i32>,
        zip: String,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        id: i32,
        #[serde(flatten)]
        place: Place,
    }
    let (folder, id) = (Folder::new(), [crate::avro::Id { id: 1 }]);
    let at = |format: &str| folder.path(&format!("{format}/year=2026/zip=10115"));
    write(Csv::new(at("csv")), id.clone());
    write(JsonLines::new(at("json")), id.clone());
    write(Avro::new(at("avro")), id.clone());
    write(Parquet::new(at("parquet")), id);
    let expected = [Visit { id: 1, place: Place { year: Some(2026), zip: "10115".into() } }];
    assert_eq!(records(Csv::<Visit>::new(at("csv"))), expected);
    assert_eq!(records(JsonLines::<Visit>::new(at("json"))), expected);
    assert_eq!(records(Avro::<Visit>::new(at("avro"))), expected);
    assert_eq!(records(Parquet::<Visit>::new(at("parquet"))), expected);

    let bad = folder.file("year=soon/zip=1/t", r#"{"id": 1}"#);
    assert_eq!(read(JsonLines::<Visit>::new(bad)).rejected.len(), 1);
}

#[test]
fn a_files_own_field_counts_before_its_folders_under_any_alias() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Numbered {
        #[serde(alias = "id")]
        number: i32,
        shop: u8,
    }
    let (folder, id) = (Folder::new(), [crate::avro::Id { id: 1 }]);
    let at = |format: &str| folder.path(&format!("{format}/number=2/shop=3"));
    write(Csv::new(at("csv")), id.clone());
    write(JsonLines::new(at("json")), id.clone());
    write(Avro::new(at("avro")), id.clone());
    write(Parquet::new(at("parquet")), id);
    let expected = [Numbered { number: 1, shop: 3 }];
    assert_eq!(records(Csv::<Numbered>::new(at("csv"))), expected);
    assert_eq!(records(JsonLines::<Numbered>::new(at("json"))), expected);
    assert_eq!(records(Avro::<Numbered>::new(at("avro"))), expected);
    assert_eq!(records(Parquet::<Numbered>::new(at("parquet"))), expected);
}

#[test]
fn compressed_text_is_one_stream_with_one_header() {
    for (compression, extension) in
        [(Compression::Gzip, ".csv.gz"), (Compression::Zstd, ".csv.zst")]
    {
        let folder = Folder::new();
        let mut writer = Csv::<Sale>::new(folder.path(""))
            .compression(compression)
            .writer(&subtask(0, 1))
            .unwrap();
        for sale in sales(20_000) {
            let id = sale.id;
            writer.write(sale, None).unwrap();
            if [0, 5, 15_000].contains(&id) {
                checkpoint::<Sale, _>(&mut writer, false);
            }
        }
        checkpoint::<Sale, _>(&mut writer, true);
        let [file] = &files(&folder.path(""))[..] else { panic!("there should be one file") };
        assert!(
            file.to_str().unwrap().ends_with(extension) && file.metadata().unwrap().len() < 200_000
        );
        let (rows, lines) = (Csv::<Sale>::new(file), TextLines::new(file));
        assert_eq!(run(&rows, splits(&rows, 1).unwrap(), false).unwrap().records, sales(20_000));
        assert_eq!(run(&lines, splits(&lines, 1).unwrap(), false).unwrap().records.len(), 20_001);
    }
    assert_refused(
        TextLines::new(Folder::new().path("")).compression(Compression::Snappy),
        1,
        "not with `Snappy`",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn ten_thousand_live_folders_keep_no_file_open_and_get_one_part_each() {
    let (folder, mut subtask) = (Folder::new(), subtask(0, 1));
    subtask.budget = Budget::new(8 << 20);
    let sink = Parquet::<Sale>::new(folder.path("")).folders_by_fields(["country"]);
    let (mut writer, all) = (
        sink.writer(&subtask).unwrap(),
        Vec::from_iter((0..30_000).map(|id| sale(id, &(id % 10_000).to_string()))),
    );
    for round in all.chunks(15_000) {
        for sale in round {
            writer.write(sale.clone(), None).unwrap();
            assert!(subtask.budget.used() <= subtask.memory_share());
        }
        assert_eq!(folder.open_files(), 0);
        let state = checkpoint::<Sale, _>(&mut writer, false);
        assert!(rmp_serde::to_vec_named(&state).unwrap().len() < 2 << 20);
    }
    checkpoint::<Sale, _>(&mut writer, true);
    assert_eq!(files(&folder.path("")).len(), 10_000);
    let source = Parquet::<Sale>::new(folder.path(""));
    assert_eq!(sorted(run(&source, splits(&source, 1).unwrap(), false).unwrap().records), all);
}

const HOUR: i64 = 3_600_000;

fn hourly(folder: &Folder, index: usize, parallelism: usize) -> impl SinkWriter<u32> + use<> {
    let sink = TextLines::new(folder.path("")).folders_by_time("%F/%H").success_marker();
    Sink::<u32>::writer(&sink, &subtask(index, parallelism)).unwrap()
}

/// The hours that are marked, each with the number of its parts.
fn marked(folder: &Folder) -> Vec<(u32, usize)> {
    let hours = (0..24).map(|hour| (hour, folder.path(&format!("1970-01-01/{hour:02}"))));
    let is_marked = |path: &Path| path.join("_SUCCESS").exists();
    hours.filter(|it| is_marked(&it.1)).map(|(hour, path)| (hour, files(&path).len() - 1)).collect()
}

#[test]
fn a_folder_is_marked_when_the_last_subtask_has_committed_it() {
    let folder = Folder::new();
    let [mut fast, mut slow] = [0, 1].map(|index| hourly(&folder, index, 2));
    [0, HOUR].into_iter().for_each(|time| fast.write(1, Some(time)).unwrap());
    slow.write(2, Some(HOUR - 1)).unwrap();
    fast.watermark(2 * HOUR).unwrap();
    slow.watermark(HOUR - 2).unwrap();
    checkpoint(&mut fast, false);
    checkpoint(&mut slow, false);
    assert_eq!(marked(&folder), []);

    slow.watermark(HOUR - 1).unwrap();
    let (ready, _) = prepare(&mut slow, false);
    checkpoint(&mut fast, false);
    assert_eq!(marked(&folder), []);
    commit(&mut slow, &ready).unwrap();
    assert_eq!(marked(&folder), [(0, 2)]);

    for writer in [&mut fast, &mut slow] {
        writer.watermark(END_OF_TIME).unwrap();
        checkpoint(writer, true);
    }
    assert_eq!(marked(&folder), [(0, 2), (1, 1)]);
    assert_eq!(files(&folder.path("")).len(), 5);
}

#[test]
fn an_idle_subtask_holds_no_marker_back_until_it_wakes() {
    let folder = Folder::new();
    let [mut busy, mut quiet] = [0, 1].map(|index| hourly(&folder, index, 2));
    let mut pass = |hour: i64| {
        busy.write(1, Some(hour * HOUR)).unwrap();
        busy.watermark((hour + 1) * HOUR).unwrap();
        checkpoint(&mut busy, false);
    };
    quiet.write(2, Some(0)).unwrap();
    quiet.idle(true).unwrap();
    checkpoint(&mut quiet, false);
    pass(0);
    assert_eq!(marked(&folder), [(0, 2)]);
    quiet.idle(false).unwrap();
    pass(1);
    assert_eq!(marked(&folder), [(0, 2)]);
}

#[test]
fn a_folder_that_awaits_its_marker_gets_it_after_a_rescale() {
    let folder = Folder::new();
    let [mut fast, slow] = [0, 1].map(|index| hourly(&folder, index, 2));
    fast.write(1, Some(0)).unwrap();
    fast.watermark(HOUR).unwrap();
    checkpoint(&mut fast, false);
    let state = checkpoint(&mut fast, false);
    drop((fast, slow));

    let mut alone = hourly(&folder, 0, 1);
    commit(&mut alone, &state).unwrap();
    checkpoint(&mut alone, false);
    assert_eq!(marked(&folder), []);
    alone.watermark(END_OF_TIME).unwrap();
    checkpoint(&mut alone, true);
    assert_eq!(marked(&folder), [(0, 1)]);

    let sink = || TextLines::new(folder.path("")).success_marker();
    assert_refused(sink(), 1, "give that too");
    assert_refused(sink().folders_by_time("%H"), 1, "come again");
}
