use chainring_connectors::{EpochUnit, JsonLines, Timestamp};
use serde::{Deserialize, Serialize};

use crate::driver::{Folder, assert_fails, read, records};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    item: Option<Item>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    price: f64,
}

#[test]
fn a_bad_line_names_its_line_and_field_in_any_split() {
    let folder = Folder::new();
    let text: &[u8] = b"\xef\xbb\xbf{\"id\":1}\r\n \n{\"id\":2,\n{\"id\":004}\n\xff\n\
        {\"id\":5,\"item\":{\"price\":\"x\"}}\n{}\n{\"id\":6},\n\xef\xbb\xbf{\"id\":7}";
    let path = folder.file("t.jsonl", text);
    for size in 1..=text.len() as u64 {
        let found = read(JsonLines::<Order>::new(&path).split_size(size));
        assert_eq!(found.records, [1, 7].map(|id| Order { id, item: None }));
        assert_eq!(found.rejected[0].record, "{\"id\":2,");
        assert_eq!(
            found.complaints(),
            [
                "t.jsonl:3: not valid JSON: EOF while parsing a value at column 8",
                r#"t.jsonl:4: field "id": not valid JSON: invalid number at column 8"#,
                "t.jsonl:5: the text is not valid UTF-8; set the reader's `encoding`",
                r#"t.jsonl:6: field "item.price": invalid type: string "x", expected f64"#,
                "t.jsonl:7: missing field `id`",
                "t.jsonl:8: not valid JSON: trailing characters at column 9; JSON Lines has no \
                 comma between records",
            ]
        );
    }
}

#[test]
fn what_other_writers_take_for_json_is_named() {
    let folder = Folder::new();
    for (line, cause) in [
        (r#"{"price":NaN}"#, "no NaN or Infinity"),
        (r#"{"price":-Infinity}"#, "no NaN or Infinity"),
        ("// prices", "no comments"),
        ("{\0}\0", "UTF-16"),
        ("{", "indented JSON"),
        (r#"{"price":1}{"price":2}"#, "no line ends between them"),
    ] {
        let complaints = read(JsonLines::<Item>::new(folder.file("t.jsonl", line))).complaints();
        assert!(complaints[0].contains(cause), "{complaints:?}");
    }
}

#[test]
fn a_bare_nan_spoils_only_the_field_that_it_is_in() {
    let folder = Folder::new();
    let text = r#"{"x": [NaN, -Infinity, -nan, inf], "note": "\" NaN", "id": 1, "y": Infinity}
        {"x": NaN, "id": 2, "item": {"price": Infinity}}
        {"id": 3, "item": {"price": NaN}}"#;
    let path = folder.file("t.jsonl", text);
    let found = read(JsonLines::<Order>::new(&path));
    assert_eq!(found.records, [Order { id: 1, item: None }]);
    assert!(found.complaints()[0].contains(r#""item.price": not valid JSON, which has no NaN"#));

    let selected = JsonLines::<(String, Option<f64>)>::new(&path).select(["note", "item.price"]);
    let expected = [("\" NaN", None), ("", Some(f64::INFINITY)), ("", None)];
    assert_eq!(records(selected), expected.map(|(note, price)| (note.to_owned(), price)));
}

#[test]
fn selected_fields_are_read_as_csv_cells_are() {
    let folder = Folder::new();
    let text = r#"{"at":5,"a":{"key":"x\n","n":[0,1.5]}}
        {"a":{"n":[0,"2"],"key":17},"at":"1970-01-01"}
        {"at":"7","a.key":true,"a":{"n":[0,"NA"]}}
        {"at":8.0,"a":null}
        {"at":9,"a":{"n":[0,"much"]}}
        {"a":{}}
        [{"at":1}]"#;
    let source = JsonLines::<(Timestamp, String, Option<f64>)>::new(folder.file("t.jsonl", text));
    let found = read(source.select(["at", "a.key", "a.n.1"]).epoch_unit(EpochUnit::Millis));
    let expected = [(5, "x\n", Some(1.5)), (0, "17", Some(2.0)), (7, "true", None), (8, "", None)];
    assert_eq!(found.records, expected.map(|(t, k, n)| (Timestamp::from_millis(t), k.into(), n)));
    let complaints = found.complaints();
    assert_eq!(complaints[0], r#"t.jsonl:5: field "a.n.1": "much" is not a number"#);
    assert_eq!(complaints[1], r#"t.jsonl:6: field "at": it has no value"#);
    assert!(complaints[2].contains("looks like one JSON array"));
}

#[test]
fn a_selected_field_must_be_in_some_record() {
    let folder = Folder::new();
    folder.file("a.jsonl", r#"{"id":1}"#);
    let only = folder.file("b.jsonl", r#"{"id":2,"item":{"price":3}}"#);
    let prices = |path, field| JsonLines::<(Option<u8>,)>::new(path).select([field]);
    assert_eq!(records(prices(folder.path(""), "item.price")), [(None,), (Some(3),)]);
    assert_fails(
        prices(only, "price"),
        r#"there is no field "price". Did you mean "item.price"? The fields are "id", "item.price""#,
    );
}

#[test]
fn all_splits_of_a_file_take_its_first_date_order() {
    let folder = Folder::new();
    let path = folder.file("t.jsonl", "\"13/04/2019\"\n\"04/13/2019\"\n\"03/04/2019\"\n");
    let found = read(JsonLines::<Timestamp>::new(path).split_size(13));
    assert_eq!(found.records, ["2019-04-13", "2019-04-03"].map(|day| day.parse().unwrap()));
    assert_eq!(found.rejected.len(), 1);
}
