use std::collections::BTreeMap;

use chainring_connectors::{Csv, DateOrder, DecimalMark, EpochUnit, Timestamp};
use serde::{Deserialize, Serialize};

use crate::driver::{Folder, assert_fails, read, records, utf16};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Trip {
    pickup_zone: String,
    riders: u32,
    fare: Option<f64>,
}

type Map = BTreeMap<String, String>;

fn trip(zone: &str, riders: u32, fare: Option<f64>) -> Trip {
    Trip { pickup_zone: zone.to_owned(), riders, fare }
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

const CLEAN: &str = "pickup_zone,riders,fare\nSoHo,1,1234.5\nNA,2,\n";

/// The same cells as `CLEAN`.
fn resaved() -> Vec<Vec<u8>> {
    let texts = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        format!("sep=:\n{}", CLEAN.replace(',', ":")),
        format!("Trips of March\n\n{CLEAN}"),
        format!("Trips of March,,\n,,\n{CLEAN}"),
        format!("Trips, March\n{}", CLEAN.replace(',', ";")),
        "\u{feff}\"pickup_zone\",\"riders\",\"fare\"\n\"SoHo\", \"1\",\"1234.5\"\n\"NA\",\"2\",\"\""
            .to_owned(),
        CLEAN.replace("NA,", "\u{feff}pickup_zone,riders,fare\nNA,"),
    ];
    let wide = [utf16(CLEAN, u16::to_le_bytes), utf16(CLEAN, u16::to_be_bytes)];
    texts.into_iter().map(String::into_bytes).chain(wide).collect()
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    let folder = Folder::new();
    let respelt = [
        "Fare ,notes,Pickup Zone,RIDERS\n1234.5,x,SoHo,1\nn/a,,NA,2\n",
        "pickupZone;riders;fare\nSoHo;1,0;1.234,5\nNA;2;NaN\n",
        "pickup_zone,riders,fare\nSoHo,1.0,\"1,234.5\"\nNA,2e0,NA\n",
        "Fare,all\nExported,today,noon\npickup_zone,riders,fare\nSoHo,1,1234.5\nNA,2,\n",
    ];
    for text in resaved().into_iter().chain(respelt.map(Vec::from)) {
        let (path, shown) = (folder.file("t.csv", &text), String::from_utf8_lossy(&text));
        let expected = [trip("SoHo", 1, Some(1234.5)), trip("NA", 2, None)];
        assert_eq!(records(Csv::<Trip>::new(&path)), expected, "{shown}");
        let selected = Csv::<(Option<f64>, Option<String>)>::new(&path);
        assert_eq!(
            records(selected.select(["fare", "pickup_zone"])),
            expected.map(|trip| (trip.fare, Some(trip.pickup_zone))),
            "{shown}"
        );
    }
}

#[test]
fn so_does_one_whose_columns_are_not_known() {
    let folder = Folder::new();
    let clean = records(Csv::<Map>::new(folder.file("t.csv", CLEAN)));
    assert_eq!(clean[1]["pickup_zone"], "NA");
    for text in resaved() {
        let found = records(Csv::<Map>::new(folder.file("t.csv", &text)));
        assert_eq!(found, clean, "{}", String::from_utf8_lossy(&text));
    }
}

#[test]
fn a_header_may_have_one_column_a_nameless_one_or_headings_above() {
    let folder = Folder::new();
    let rows = |text| records(Csv::<Map>::new(folder.file("t.csv", text)));
    let map = |pairs: &[(&str, &str)]| pairs.iter().map(|&(k, v)| (k.into(), v.into())).collect();
    assert_eq!(rows(",a\n0,x\n"), [map(&[("1", "0"), ("a", "x")])]);
    assert_eq!(rows("a\na\n\"\"\n\n"), [map(&[("a", "a")]), map(&[("a", "")])]);
    let grouped = rows("Who,,,What,\na,b,c,d,e\n1,2,3,4,5\n");
    assert_eq!(grouped, rows("a,b,c,d,e\n1,2,3,4,5\n"));
    for text in ["", "\n\n", "\u{feff}", "a,b\n"] {
        assert_eq!(rows(text), []);
    }
}

#[test]
fn cells_written_by_the_csv_crate_come_back() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(7));
    let mut cell = || -> String {
        let letters = ['a', 'é', ',', ';', '"', '\n', '\r', ' '];
        (0..random.usize(..6)).map(|_| random.choice(letters).unwrap()).collect()
    };
    let rows: Vec<_> = (0..20_000).map(|id| (cell(), id, cell())).collect();
    let mut writer = csv::Writer::from_path(folder.path("t.csv")).unwrap();
    rows.iter().for_each(|row| writer.serialize(row).unwrap());
    drop(writer);
    let source = Csv::<(String, u32, String)>::new(folder.path("t.csv"));
    let source = source.without_header().keep_spaces();
    let splits = crate::driver::splits(&source, 1).unwrap();
    assert_eq!(crate::driver::run(&source, splits, false).unwrap().records, rows);
}

#[test]
fn any_bytes_give_records_or_errors() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let pieces: [&[u8]; 12] =
        [b"a", b"1", b",", b";", b"\"", b"\n", b"\r", b" ", b"\xff", "é".as_bytes(), b".", b"sep="];
    for _ in 0..1000 {
        let text: Vec<_> =
            (0..random.usize(..30)).map(|_| random.choice(pieces).unwrap()).collect();
        let source = Csv::<Map>::new(folder.file("t.csv", text.concat())).max_record_size(8);
        let [straight, restoring] = [false, true].map(|restoring| {
            let splits = crate::driver::splits(&source, 1).unwrap();
            crate::driver::run(&source, splits, restoring).map_err(|error| error.to_string())
        });
        assert_eq!(straight, restoring);
    }
}

#[test]
fn a_bad_row_names_its_line_and_field_and_spares_the_others() {
    let folder = Folder::new();
    let text: &[u8] = b"pickup_zone,riders,fare\r\n\"two\r\nlines\",1,2\r\nA,many,2\r\nB,1\r\n\
        C,D,1,2\r\n\"open,1,2\r\n\"E\",1,2\r\nF,1,\xff\r\nG,,2\r\nH,\x1b[0m,2\r\n\"last,1,2\r\nI,1,2";
    let found = read(Csv::<Trip>::new(folder.file("t.csv", text)));
    assert_eq!(found.records, ["two\r\nlines", "E", "I"].map(|zone| trip(zone, 1, Some(2.0))));
    assert_eq!(found.rejected[0].record, "A,many,2");
    assert_eq!(
        found.complaints(),
        [
            r#"t.csv:4: field "riders": "many" is not a number"#,
            r#"t.csv:5: the row has 2 fields and the header has 3, so it ends before "fare""#,
            "t.csv:6: the row has 4 fields and the header has 3; a value with ',' in it needs quotes",
            "t.csv:7: a quote is not closed, or a quote inside it is not doubled; if quotes are \
             plain text here or are escaped with a backslash, set the reader's `quoting`",
            r#"t.csv:9: field "fare": the text is not valid UTF-8; set the reader's `encoding`"#,
            r#"t.csv:10: field "riders": it has no value"#,
            r#"t.csv:11: field "riders": "\u{1b}[0m" is not a number"#,
            "t.csv:12: a quote is not closed; if quotes are plain text here, set the reader's `quoting`",
        ]
    );
}

#[test]
fn an_unclosed_quote_costs_one_row() {
    let folder = Folder::new();
    let text = format!("pickup_zone,riders,fare\r\n\"open,1,2\r\n{}x,y,z", "A,1,2\r\n".repeat(50));
    let found = read(Csv::<Trip>::new(folder.file("t.csv", text)).max_record_size(100));
    assert_eq!(found.records.len(), 50);
    assert!(found.complaints()[0].starts_with("t.csv:2: a quote is not closed within 100 bytes"));
    assert!(found.complaints()[1].starts_with("t.csv:53:"));
}

#[test]
fn a_header_that_does_not_fit_fails_the_job() {
    let folder = Folder::new();
    let file = |text| folder.file("t.csv", text);
    assert_fails(
        Csv::<Trip>::new(file("pickup_zone,rider\nA,1\n")),
        r#"t.csv: there is no column "riders". Did you mean "rider"? The columns are "pickup_zone", "rider""#,
    );
    assert_fails(Csv::<(f64,)>::new(file(CLEAN)).select(["far"]), r#"Did you mean "fare"?"#);
    assert_fails(Csv::<Trip>::new(file("pickup_zone,Riders,RIDERS\n")), "columns 2 and 3 are both");
    assert_fails(Csv::<Map>::new(file("a,a\n1,2\n")), "columns 1 and 2 are both");
    assert_fails(Csv::<Map>::new(file("\"a,b\n1,2\n")), "line 1 has a quote");
    assert_fails(Csv::<(String, u8)>::new(file("a,1\nb,2\n")), "`without_header`");
    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    struct Pair(String, u8);
    assert_fails(Csv::<Pair>::new(file("a,1\nb,2\n")), "`without_header`");
    assert_fails(Csv::<u64>::new(file("1\n2\n")), "`without_header`");
    assert_fails(Csv::<Map>::new(file(CLEAN)).delimiter('"'), "cannot be a delimiter");
}

#[test]
fn a_file_has_one_date_order() {
    let folder = Folder::new();
    let dates = |text| Csv::<(Timestamp,)>::new(folder.file("t.csv", text));
    let (april, march) = ((time("2019-04-03"),), (time("2019-03-04"),));
    assert_eq!(records(dates("at\n03/04/2019\n13/04/2019\n"))[0], april);
    assert_eq!(records(dates("at\n03/04/2019\n04/13/2019\n"))[0], march);
    assert_eq!(records(dates("at\n03/04/2019\n").date_order(DateOrder::DayFirst)), [april]);
    assert_fails(
        dates("at\n2019-01-01\n03/04/2019\n"),
        r#"t.csv:3: field "at": "03/04/2019" is ambiguous"#,
    );

    let mixed = read(dates("at\n13/04/2019\n04/13/2019\n03/04/2019\n"));
    assert_eq!(mixed.records[1], april);
    assert!(mixed.complaints()[0].contains("is not a date with the day first"));
    let seconds = records(dates("at\n1.007\n2\n").epoch_unit(EpochUnit::Seconds));
    assert_eq!(seconds, [1007, 2000].map(|millis| (Timestamp::from_millis(millis),)));
}

#[test]
fn a_file_has_one_decimal_mark() {
    let folder = Folder::new();
    let numbers = |text| Csv::<(String, f64)>::new(folder.file("t.csv", text));
    for (text, first) in [
        ("k;n\na;1.234\nb;2,5\n", 1234.0),
        ("k;n\na;1,234\nb;2,5\n", 1.234),
        ("k;n\na;1,234\nb;2.5\n", 1234.0),
        ("k;n\na;1.234\nb;2.5\n", 1.234),
        ("k,n\na,1.234\nb,2\n", 1.234),
    ] {
        assert_eq!(records(numbers(text))[0].1, first, "{text}");
    }
    for text in ["k;n\na;1,234\n", "k;n\na;1.234\nb;2\n"] {
        assert_fails(numbers(text), "set the reader's `decimal_mark`");
    }
    assert_eq!(records(numbers("k;n\na;1,234\n").decimal_mark(DecimalMark::Comma))[0].1, 1.234);
    let mixed = read(numbers("k;n\na;2,5\nb;2.5\n"));
    assert!(mixed.complaints()[0].contains("is not a number with a decimal comma"));
}

#[test]
fn fields_may_have_any_plain_type() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Region {
        NA,
        Europe,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        #[serde(alias = "area")]
        region: Option<Region>,
        paid: bool,
        at: Option<Timestamp>,
        tags: Vec<u8>,
        #[serde(default)]
        absent: u8,
    }
    let folder = Folder::new();
    let text = "area,paid,at,tags\nnull,no,,[]\nNA,Yes,N/A,\"[1,2]\"\neurope,0,5ms,[]\n";
    let found = read(Csv::<Row>::new(folder.file("t.csv", text)));
    assert_eq!(found.complaints(), [r#"t.csv:2: field "area": "null" is not one of NA, Europe"#]);
    let row = |region, paid, at, tags| Row { region: Some(region), paid, at, tags, absent: 0 };
    let five = Some(Timestamp::from_millis(5));
    let expected =
        [row(Region::NA, true, None, vec![1, 2]), row(Region::Europe, false, five, vec![])];
    assert_eq!(found.records, expected);

    let values =
        records(Csv::<serde_json::Value>::new(folder.file("t.csv", "a,b,c\n007,1.5,true")));
    assert_eq!(values, [serde_json::json!({"a": "007", "b": 1.5, "c": true})]);
}

#[test]
fn flattened_fields_get_text_or_numbers_as_their_types_need() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened<T> {
        name: String,
        #[serde(flatten)]
        others: T,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Stock {
        any: serde_json::Value,
        bin: String,
        count: Option<f64>,
        code: String,
    }
    let folder = Folder::new();
    let text = "name,any,bin,count,code\na,12,12,12,12\nb,x,1.50,,true\nc,1,007,\"2.5\",\n";
    let path = folder.file("t.csv", text);

    let texts = records(Csv::<Flattened<Map>>::new(&path));
    let texts = texts.iter().map(|row| Vec::from_iter(row.others.values().cloned()).join("|"));
    assert_eq!(Vec::from_iter(texts), ["12|12|12|12", "x|1.50|true|", "1|007||2.5"]);

    let stock = |any, bin: &str, count, code: &str| Stock {
        any,
        bin: bin.into(),
        count,
        code: code.into(),
    };
    let typed = records(Csv::<Flattened<Stock>>::new(&path)).into_iter().map(|row| row.others);
    let expected = [
        stock(12.into(), "12", Some(12.0), "12"),
        stock("x".into(), "1.50", None, "true"),
        stock(1.into(), "007", Some(2.5), ""),
    ];
    assert_eq!(Vec::from_iter(typed), expected);

    let bad = folder.file("t.csv", "name,any,bin,count,code\na,1,1,many,x\nb,1,1,1,x\n");
    let found = read(Csv::<Flattened<Stock>>::new(bad));
    assert_eq!(found.records.len(), 1);
    let complaint = r#"t.csv:2: field "count": invalid type: string "many", expected f64"#;
    assert_eq!(found.complaints(), [complaint]);
}
