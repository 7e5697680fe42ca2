//! What a quote means in CSV.

use std::collections::BTreeMap;

use chainring_connectors::{Csv, Quoting};

use crate::driver::{Folder, read, records};

type Sale = (u32, String, String);

fn sale(id: u32, item: &str, note: &str) -> Sale {
    (id, item.to_owned(), note.to_owned())
}

#[test]
fn a_backslash_escapes_a_quote_or_itself_and_nothing_else() {
    let folder = Folder::new();
    let text =
        [r#"id,item,note"#, r#"1,"12\" pan, \"red\"","a\\""#, r#"2,C:\é,"C:\é""#, r#"3,"","#];
    let path = folder.file("t.csv", text.join("\n"));
    assert_eq!(
        records(Csv::<Sale>::new(&path).quoting(Quoting::Backslash)),
        [sale(1, r#"12" pan, "red""#, r"a\"), sale(2, r"C:\é", r"C:\é"), sale(3, "", "")]
    );
    assert!(read(Csv::<Sale>::new(&path)).complaints()[0].contains("set the reader's `quoting`"));
}

#[test]
fn two_stray_quotes_cost_one_row_and_none_without_quoting() {
    let folder = Folder::new();
    for (third, row) in
        [("3\tc\t3/4\"", sale(3, "c", "3/4\"")), ("3\t3/4\"\tc", sale(3, "3/4\"", "c"))]
    {
        let text = format!("id\titem\tnote\r\n1\ta\t\"rush\r\n2\tb\t\r\n{third}\r\n4\td\t\r\n");
        let path = folder.file("t.tsv", text);
        let all = [sale(1, "a", "\"rush"), sale(2, "b", ""), row, sale(4, "d", "")];
        assert_eq!(records(Csv::<Sale>::new(&path).quoting(Quoting::None)), all);

        let found = read(Csv::<Sale>::new(&path));
        assert_eq!(found.records, all[1..]);
        assert!(
            found.complaints()[0].starts_with("t.tsv:2: a quote is closed only on a later line")
        );
    }
}

#[test]
fn stray_quotes_are_told_in_a_table_of_words_too() {
    let folder = Folder::new();
    let path = folder.file("t.csv", "a,b,c\nx,y,\"z\nx,y,z\nx,y,z\"\n");
    let found = read(Csv::<BTreeMap<String, String>>::new(&path));
    assert_eq!((found.records.len(), found.rejected.len()), (2, 1));

    let told = records(Csv::<BTreeMap<String, String>>::new(&path).quoting(Quoting::Rfc));
    assert_eq!(Vec::from_iter(told.iter().map(|row| &row["c"])), ["z\nx,y,z\nx,y,z"]);
}

#[test]
fn an_address_or_a_table_inside_a_value_stays_one_value() {
    let folder = Folder::new();
    for note in [
        "12 Main St\nSpringfield, IL, USA",
        "a,b,c\n1,2,3\n4,5,6",
        "one\n\ntwo\n",
        "x\n2,b,y\nend",
        "x\n2,b,\"y\"",
    ] {
        let quoted = note.replace('"', "\"\"");
        let path = folder.file("t.csv", format!("id,item,note\n1,a,\"{quoted}\"\n"));
        assert_eq!(records(Csv::<Sale>::new(path)), [sale(1, "a", note)]);
    }
}

#[test]
fn two_lines_are_rows_only_if_their_cells_are_alike() {
    let folder = Folder::new();
    let read = |rows: &str| {
        let path = folder.file("t.csv", format!("at,place,n\n{rows}\n"));
        let found = read(Csv::<(u64, String, u32)>::new(path));
        (found.records, found.rejected.len())
    };
    for (at, place) in [
        (1_700_000_000_000, "Calle Mayor, 12\n28013, Madrid"),
        (1_700_000_000_000, "Calle Mayor,12\n28013,Madrid"),
        (7, "Calle Mayor, 12\n28013, Madrid"),
    ] {
        assert_eq!(read(&format!("{at},\"{place}\",500")), (vec![(at, place.to_owned(), 500)], 0));
    }
    assert_eq!(read("7,\"rush,1\n8,3/4\",500"), (vec![(8, "3/4\"".to_owned(), 500)], 1));
}

#[test]
fn empty_quotes_are_empty_text_unless_the_file_quotes_everything() {
    let folder = Folder::new();
    let rows =
        |text| records(Csv::<(u8, Option<String>, Option<f64>)>::new(folder.file("t.csv", text)));
    assert_eq!(
        rows("a,b,c\n1,\"\",\"\"\n2,,\n"),
        [(1, Some(String::new()), None), (2, None, None)]
    );
    assert_eq!(rows("\"a\",\"b\",\"c\"\n\"1\",\"\",\"NaN\"\n\"\",\"\",\"\"\n"), [(1, None, None)]);
}
