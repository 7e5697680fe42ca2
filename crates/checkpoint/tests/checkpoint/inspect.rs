use std::collections::BTreeMap;

use chainring_checkpoint::*;
use chainring_codec::{PAGED_LIST, PAGED_MAP, to_vec};
use chainring_store::PageWriter;
use tempfile::tempdir;

use crate::keyed::{self, Entry};
use crate::support::*;

#[test]
fn the_summary_lists_operators_keys_and_bytes() {
    let header = Header { time_ms: 1500, ..Header::new(4, Kind::Savepoint, "a\x1b[2J", "abc") };
    let summary =
        complete_sample(MemoryStorage::default().begin(header, &sample_job()).unwrap()).summary();
    let (revenue, all) = (sample_keys().bytes() + 6, sample_keys().bytes() + 6 + 16);
    assert_eq!(
        summary.to_string(),
        format!(
            r#"savepoint 4 of job "a\u{{1b}}[2J", taken 1970-01-01T00:00:01Z: 2 keys, 3 values, {all} bytes
  "source#0" ("source", source, parallelism 1): 2 values, 16 bytes
  "revenue" (window, parallelism 2): 2 keys, 1 value, {revenue} bytes
"#
        )
    );
    let json = serde_json::to_value(&summary).unwrap();
    assert_eq!((&json["id"], &json["bytes"]), (&4.into(), &all.into()));
    assert_eq!(json["operators"][1]["subtasks"][1]["keys"], 2);
}

#[test]
fn state_prints_without_its_types() {
    let snapshot = checkpoint(&MemoryStorage::default());
    assert_eq!(
        json_lines(&snapshot, "revenue").unwrap(),
        r#"{"subtask":1,"group":70,"watermark":-5,"key":"Bronx","state":[1,2.5],"last_written":null}
{"subtask":1,"group":70,"watermark":-5,"key":"Queens","state":[2,"NaN"],"last_written":9}
{"subtask":0,"broadcast":"rules"}
"#
    );
    for id_or_name in ["source#0", "source"] {
        assert_eq!(
            json_lines(&snapshot, id_or_name).unwrap(),
            "{\"subtask\":0,\"item\":{\"offset\":12}}\n{\"enumerator\":[\"a.csv\"]}\n"
        );
    }
    assert_says(
        json_lines(&snapshot, "typo").unwrap_err(),
        &["\"typo\"", r#"["source#0", "revenue"]"#],
    );
}

#[test]
fn a_value_with_pages_prints_whole() {
    let pages = PageWriter::new(keyed::spill());
    let numbers = pages.write(&to_vec(&[1, 2]).unwrap(), Vec::new()).unwrap();
    let list = BTreeMap::from([(PAGED_LIST, ([(numbers.id(), 2, ())], [3]))]);
    let lists = pages.write(&to_vec(&[("a", list)]).unwrap(), vec![numbers]).unwrap();
    let map = (PAGED_MAP, ([(lists.id(), 1, "a")], [("b", [4])]));
    let state = keyed::state(0..128, [Entry { pages: vec![lists], ..Entry::new(5, "key", map) }]);

    let directory = tempdir().unwrap();
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    let mut pending = storage.begin(header(&storage), &keyed::job()).unwrap();
    pending.write_keyed(0, 0, &state).unwrap();
    pending.complete().unwrap();
    let printed = json_lines(&open(&directory).unwrap(), "sum").unwrap();
    assert_says(printed, &[r#""key":"key","state":{"a":[1,2,3],"b":[4]}"#]);
}
