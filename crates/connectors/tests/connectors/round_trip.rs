//! What a sink writes, the source of the same format reads back unchanged, or the write fails.
//!
//! Each test says which records may be refused, so that refusing everything would not pass.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use chainring_chain::{Data, Permanent, Subtask};
use chainring_connectors::{Csv, JsonLines, TextLines, Timestamp};
use chainring_operators::sink::{Prepared, Sink, SinkWriter};
use chainring_operators::source::Source;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::driver::{Folder, run, splits};

/// Short files, since much of what a reader guesses depends on the first rows.
const FILES: u64 = 25;

/// A value that is likely to be mistaken for something else.
trait Nasty: Data + Debug {
    fn any(random: &mut Rng) -> Self;
}

impl Nasty for String {
    fn any(random: &mut Rng) -> Self {
        #[rustfmt::skip]
        const PIECES: &[&str] = &[
            "a", "B", "é", " ", "\t", "\u{a0}", "\u{c}", "\0", ",", ";", "|", ":", "\"", "\\", "\n",
            "\r", "\r\n", "\u{feff}", "sep=", "sep=;", "\u{1f}\u{8b}", "P*M\u{18}", "NA", "NaN", "null",
            "-", "true", "1", "007", "1,234", "1.234", "a,b", "\n1,2", "\na;b\n", "03/04/2019",
        ];
        (0..random.usize(..4)).map(|_| *random.choice(PIECES).unwrap()).collect()
    }
}

impl Nasty for f64 {
    fn any(random: &mut Rng) -> Self {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, f64::MAX, 5e-324, 1e21];
        match random.u8(..4) {
            0 => random.choice(special).unwrap(),
            1 => f64::from_bits(random.u64(..)),
            _ => f64::from(random.i32(-999_999..999_999)) / 1000.0,
        }
    }
}

impl Nasty for f32 {
    fn any(random: &mut Rng) -> Self {
        if random.bool() { f32::from_bits(random.u32(..)) } else { f64::any(random) as f32 }
    }
}

impl Nasty for i64 {
    fn any(random: &mut Rng) -> Self {
        random.i64(..) >> random.u32(..64)
    }
}

impl Nasty for Timestamp {
    fn any(random: &mut Rng) -> Self {
        i64::any(random).into()
    }
}

impl Nasty for char {
    fn any(random: &mut Rng) -> Self {
        String::any(random).chars().next().unwrap_or('-')
    }
}

impl<T: Nasty> Nasty for Option<T> {
    fn any(random: &mut Rng) -> Self {
        (random.u8(..3) > 0).then(|| T::any(random))
    }
}

impl<A: Nasty, B: Nasty> Nasty for (A, B) {
    fn any(random: &mut Rng) -> Self {
        (A::any(random), B::any(random))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct One<A> {
    a: A,
}

impl<A: Nasty> Nasty for One<A> {
    fn any(random: &mut Rng) -> Self {
        Self { a: A::any(random) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Two<A, B> {
    a: A,
    b: B,
}

impl<A: Nasty, B: Nasty> Nasty for Two<A, B> {
    fn any(random: &mut Rng) -> Self {
        Self { a: A::any(random), b: B::any(random) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Word {
    NA,
    None,
    Other,
}

impl Nasty for Word {
    fn any(random: &mut Rng) -> Self {
        random.choice([Self::NA, Self::None, Self::Other]).unwrap()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Either {
    Number(i64),
    Text(String),
}

impl Nasty for Either {
    fn any(random: &mut Rng) -> Self {
        if random.bool() {
            Self::Number(Nasty::any(random))
        } else {
            Self::Text(Nasty::any(random))
        }
    }
}

/// Writes the records, and checks that those which were taken come back. Gives the others, each
/// with the cause.
#[track_caller]
fn round_trip<T: Data + Debug, F>(open: impl Fn(PathBuf) -> F, records: Vec<T>) -> Vec<(T, String)>
where
    F: Sink<T> + Source<Record = T>,
{
    let folder = Folder::new();
    let mut writer = open(folder.path("")).writer(&Subtask::new(0, 1)).unwrap();
    let (mut taken, mut refused) = (Vec::new(), Vec::new());
    for record in records {
        match writer.write(record.clone(), None) {
            Ok(()) => taken.push(record),
            Err(error) if error.is::<Permanent>() => refused.push((record, error.to_string())),
            Err(error) => panic!("{error}"),
        }
    }
    if !taken.is_empty() {
        commit(writer);
        let (source, text) = (open(folder.path("")), texts(&folder.path("")));
        let read = run(&source, splits(&source, 1).unwrap(), false).map_err(|it| it.to_string());
        let read = read.map(|read| (read.records, read.rejected));
        // As text, since NaN is not equal to itself, and zero is equal to minus zero.
        let expected = Ok::<_, ()>((taken, [(); 0]));
        assert_eq!(format!("{read:?}"), format!("{expected:?}"), "{text:?}");
    }
    refused
}

fn commit<T>(mut writer: impl SinkWriter<T>) {
    let mut prepared = Prepared::new(true);
    writer.prepare(&mut prepared).unwrap();
    prepared.into_parts().0.into_iter().for_each(|commit| writer.commit(commit).unwrap());
}

fn texts(directory: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().min_depth(1);
    entries.into_iter().map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect()
}

#[track_caller]
fn check<T: Nasty, F>(open: impl Fn(PathBuf) -> F, may_refuse: impl Fn(&T) -> bool)
where
    F: Sink<T> + Source<Record = T>,
{
    let mut random = Rng::with_seed(11);
    for _ in 0..FILES {
        let records = (0..1 << random.u8(..7)).map(|_| T::any(&mut random)).collect();
        for (record, cause) in round_trip(&open, records) {
            assert!(may_refuse(&record), "{record:?}: {cause}");
        }
    }
}

#[track_caller]
fn check_csv<T: Nasty>(may_refuse: impl Fn(&T) -> bool) {
    check(Csv::new, &may_refuse);
    check(|path| Csv::new(path).without_header(), &may_refuse);
    check(|path| Csv::new(path).delimiter(';'), &may_refuse);
    check(|path| Csv::new(path).delimiter('\t'), &may_refuse);
}

fn never<T>(_: &T) -> bool {
    false
}

#[test]
fn csv_text_comes_back() {
    let is_padded_header = |row: &Two<String, String>| (row.a.trim(), row.b.trim()) == ("a", "B");
    check_csv(is_padded_header);
    check_csv::<Two<i64, Option<String>>>(never);
    check_csv::<Two<Option<char>, Either>>(never);
    check_csv::<Two<Option<Word>, Word>>(never);
}

#[test]
fn csv_numbers_and_times_come_back() {
    check_csv::<Two<f64, Option<f32>>>(never);
    check_csv::<Two<Timestamp, Option<Timestamp>>>(never);
    check::<Two<Option<f64>, String>, _>(|path| Csv::new(path).delimiter('.'), never);
}

#[test]
fn csv_rows_of_one_column_come_back() {
    check_csv::<One<String>>(never);
    check_csv::<One<Option<f64>>>(never);
    check_csv(|row: &One<Option<String>>| row.a.as_deref() == Some(""));
}

#[test]
fn csv_tuples_and_single_values_come_back() {
    check_csv::<(String, String)>(never);
    check_csv::<(String, f64)>(never);
    check_csv::<String>(never);
    check_csv::<Timestamp>(never);
    check_csv::<Word>(never);
}

#[test]
fn csv_refuses_only_the_nones_that_it_cannot_spell() {
    check_csv(|row: &Two<Option<f64>, Option<Option<i64>>>| row.b == Some(None));
    check_csv(|row: &(Option<String>, Option<String>)| row == &(Some(String::new()), None));
}

#[test]
fn a_csv_row_may_look_like_the_header_or_like_several_rows() {
    let row = |a: &str, b: &str| Two { a: a.to_owned(), b: b.to_owned() };
    let rows = vec![row("a", "b"), row("A", "B"), row("", ""), row("-1-", "x\n2,y\n3,z")];
    assert!(round_trip(Csv::new, rows).is_empty());
    assert!(round_trip(Csv::new, vec![Two { a: 1, b: "x\n2,y".to_owned() }]).is_empty());
    let semicolons = |path| Csv::new(path).delimiter(';');
    assert!(round_trip(semicolons, vec![row("x", "\na,b\n")]).is_empty());
}

#[test]
fn the_source_finds_the_delimiter_of_a_part() {
    for delimiter in [',', ';', '\t', '|'] {
        let folder = Folder::new();
        let rows = vec![("a,b,c;d;e|f|g".to_owned(), 1.125), ("\th\ti".to_owned(), 2.0)];
        let sink = Csv::<(String, f64)>::new(folder.path("")).delimiter(delimiter);
        let mut writer = sink.writer(&Subtask::new(0, 1)).unwrap();
        rows.iter().for_each(|row| writer.write(row.clone(), None).unwrap());
        commit::<(String, f64)>(writer);
        assert_eq!(crate::driver::records(Csv::<(String, f64)>::new(folder.path(""))), rows);
    }
}

#[test]
fn each_csv_part_has_a_header_and_no_more_quotes_than_it_needs() {
    let folder = Folder::new();
    let sink = Csv::<Two<&str, Option<f64>>>::new(folder.path("")).roll_size(1);
    let mut writer = sink.writer(&Subtask::new(0, 1)).unwrap();
    for (a, b) in [("say \"hi\"", Some(1.125)), ("plain text", None)] {
        writer.write(Two { a, b }, None).unwrap();
    }
    commit::<Two<&str, Option<f64>>>(writer);
    assert_eq!(texts(&folder.path("")), ["a,b\n\"say \"\"hi\"\"\",1.125\n", "a,b\nplain text,\n"]);
}

#[test]
fn a_refusal_names_the_field_and_the_cause() {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        a: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        b: Option<u8>,
    }
    let sparse = vec![Sparse { a: Some(1), b: None }, Sparse { a: None, b: Some(2) }];
    for (cause, expected) in [
        (&round_trip(Csv::new, sparse)[0].1, "other fields than the first record"),
        (&round_trip(Csv::new, vec![One { a: (1, 2) }])[0].1, r#"field "a": a list or struct"#),
        (&round_trip(JsonLines::new, vec![One { a: f32::NAN }])[0].1, r#""a": JSON has no NaN"#),
        (&round_trip(TextLines::new, vec!["a\nb".to_owned()])[0].1, "it has a line break"),
    ] {
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn json_lines_come_back_unless_json_cannot_hold_them() {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    enum Nested {
        List(Vec<f64>),
        Map { of: BTreeMap<Timestamp, f32> },
    }
    impl Nasty for Nested {
        fn any(random: &mut Rng) -> Self {
            match random.bool() {
                true => Self::List(vec![Nasty::any(random)]),
                false => Self::Map { of: [Nasty::any(random)].into() },
            }
        }
    }
    check::<String, _>(JsonLines::new, never);
    check::<Two<Option<Timestamp>, (Either, Option<Word>)>, _>(JsonLines::new, never);
    check(JsonLines::new, |number: &Option<f64>| number.is_some_and(|it| !it.is_finite()));
    check(JsonLines::new, |row: &One<Option<Option<String>>>| row.a == Some(None));
    check(JsonLines::new, |nested| match nested {
        Nested::List(numbers) => !numbers[0].is_finite(),
        Nested::Map { of } => !of.values().all(|number| number.is_finite()),
    });
}

#[test]
fn text_lines_come_back_unless_they_are_no_single_plain_line() {
    check(TextLines::new, |line: &String| {
        line.contains('\n')
            || line.ends_with('\r')
            || line.starts_with('\u{feff}')
            || line.starts_with("P*M\u{18}")
    });
}
