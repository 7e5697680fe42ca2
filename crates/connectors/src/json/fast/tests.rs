//! The quick way, held against serde_json on sound and on damaged text.

use std::collections::BTreeMap;
use std::fmt::Debug;

use fastrand::Rng;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Scanner, read_or_else};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Record {
    a: Option<u64>,
    b: Option<i16>,
    c: f64,
    d: f32,
    e: String,
    f: Vec<Record>,
    g: Option<(bool, Id)>,
    h: Value,
    i: Option<Box<RawValue>>,
    j: BTreeMap<i8, Kind>,
    #[serde(deserialize_with = "or_why_not")]
    k: Option<String>,
    #[serde(alias = "é")]
    l: i128,
}

#[derive(Debug, Deserialize)]
struct Id(#[expect(dead_code, reason = "it is compared as it prints")] i64);

#[derive(Debug, Deserialize)]
enum Kind {
    Plain,
    Wrapped(#[expect(dead_code, reason = "it is compared as it prints")] u8),
}

/// It swallows the error, whose text then shows in the record.
fn or_why_not<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(bool::deserialize(from).err().map(|error| error.to_string()))
}

fn digits(random: &mut Rng) -> String {
    let most = *random.choice(&[2, 9, 22]).unwrap();
    (0..random.usize(1..most)).map(|_| random.digit(10)).collect()
}

fn number(random: &mut Rng) -> String {
    let whole = Some(digits(random).trim_start_matches('0').to_owned()).filter(|it| !it.is_empty());
    let sign = if random.u8(..4) == 0 { "-" } else { "" };
    let rest = match random.u8(..8) {
        0..3 => format!(".{}", digits(random)),
        3 => format!("{}{}", random.choice(["e", "E+", ".5e-"]).unwrap(), random.u16(..400)),
        _ => String::new(),
    };
    format!("{sign}{}{rest}", whole.as_deref().unwrap_or("0"))
}

fn string(random: &mut Rng) -> String {
    let odd =
        ["é", "😀", r"\n", r#"\""#, r"\\", r"\u00e9", r"\ud83d\ude00", r"\ud83d", "[", "\x7f"];
    let (length, oddness) = (random.usize(..40), random.u8(..3));
    let piece = |_| if random.u8(..16) < oddness { random.choice(odd).unwrap() } else { "x" };
    format!("\"{}\"", String::from_iter((0..length).map(piece)))
}

fn list(random: &mut Rng, brackets: [char; 2], item: &mut dyn FnMut(&mut Rng) -> String) -> String {
    let items = Vec::from_iter((0..random.u8(..4)).map(|_| item(random)));
    let space = random.choice(["", "", " ", "\r\n\t"]).unwrap();
    format!("{}{space}{}{space}{}", brackets[0], items.join(&format!(",{space}")), brackets[1])
}

fn value(random: &mut Rng, depth: u8) -> String {
    match random.u8(..if depth < 3 { 7 } else { 5 }) {
        0 | 1 => number(random),
        2 | 3 => string(random),
        4 => random.choice(["null", "true", "false"]).unwrap().to_owned(),
        5 => list(random, ['[', ']'], &mut |random| value(random, depth + 1)),
        _ => record(random, depth + 1),
    }
}

/// Most of its members fit their fields.
fn record(random: &mut Rng, depth: u8) -> String {
    list(random, ['{', '}'], &mut |random| {
        let name =
            random.choice("a b c d e f g h i j k é \\u0061 other".split(' ').collect::<Vec<_>>());
        let name = name.unwrap();
        let value = match name {
            _ if random.u8(..8) == 0 => value(random, depth),
            "a" | "é" => random.u64(..).wrapping_shr(random.u32(..64)).to_string(),
            "b" => random.i16(..).to_string(),
            "c" | "d" => number(random),
            "e" => string(random),
            "f" if depth < 3 => list(random, ['[', ']'], &mut |random| record(random, depth + 1)),
            "g" => format!("[{}, {}]", random.bool(), random.i64(..) >> random.u8(..64)),
            "j" => r#"{"1":"Plain","-2":{"Wrapped":3}}"#.to_owned(),
            _ => value(random, depth),
        };
        format!("\"{name}\"{}{value}", random.choice([":", ":", " : "]).unwrap())
    })
}

fn damaged(random: &mut Rng, text: &str) -> String {
    let mut marks = Vec::from_iter(text.chars());
    let at = random.usize(..marks.len());
    let other = random.choice(Vec::from_iter("\"\\,:{}[]-+.0eEun \0\n\x0c\u{a0}".chars())).unwrap();
    match random.u8(..4) {
        0 => marks[at] = other,
        1 => marks.insert(at + 1, other),
        2 => _ = marks.remove(at),
        _ => marks.truncate(at),
    }
    String::from_iter(marks)
}

/// Whether the quick way has read it.
#[track_caller]
fn check<T: DeserializeOwned + Debug>(text: &str) -> bool {
    let Ok(ours) = read_or_else::<T, ()>(text, |_| Err(())) else { return false };
    let theirs = serde_json::from_str::<T>(text);
    assert_eq!(format!("{:?}", Ok::<_, ()>(ours)), format!("{theirs:?}"), "{text}");
    true
}

#[test]
fn what_it_reads_is_what_serde_json_reads() {
    let (mut random, mut valid, mut read) = (Rng::with_seed(1), 0, 0);
    for _ in 0..20_000 {
        let sound = record(&mut random, 0);
        valid += usize::from(serde_json::from_str::<Record>(&sound).is_ok());
        read += usize::from(check::<Record>(&sound));
        for text in [damaged(&mut random, &sound), damaged(&mut random, &sound), sound] {
            check::<Record>(&text);
            check::<IgnoredAny>(&text);
            let mut scanner = Scanner::new(&text);
            if let Some(value) = scanner.value().filter(|_| scanner.is_at_end()) {
                assert_eq!(serde_json::from_str::<&RawValue>(&text).unwrap().get(), value);
            }
        }
    }
    assert!(read * 4 > valid * 3, "only {read} of {valid} took the quick way");
}

#[test]
fn numbers_are_the_same_to_the_last_bit() {
    let mut random = Rng::with_seed(2);
    for _ in 0..50_000 {
        let sound = number(&mut random);
        assert_eq!(check::<f64>(&sound), serde_json::from_str::<f64>(&sound).is_ok(), "{sound}");
        for text in [damaged(&mut random, &sound), format!("{sound}        ")] {
            _ = [check::<f64>(&text), check::<i64>(&text), check::<u64>(&text), check::<u8>(&text)];
        }
    }
}

#[test]
fn the_limit_of_depth_is_serde_jsons() {
    for levels in 120..132 {
        let text = format!(r#"{{"f":[{{"h":{}"]"{}}}]}}"#, "[".repeat(levels), "]".repeat(levels));
        assert_eq!(
            check::<Record>(&text),
            serde_json::from_str::<Record>(&text).is_ok(),
            "{levels}"
        );
    }
    assert!(!check::<IgnoredAny>(&"[".repeat(1 << 20)));
}

#[test]
fn escaped_names_are_read_at_the_first_attempt() {
    assert!(check::<Record>(r#"{"caf\u00e9": {"\n": [1]}, "\u0061": 7}"#));
}

#[test]
fn a_visitor_that_passes_over_bad_elements_comes_to_an_end() {
    struct Numbers;

    impl<'de> serde::de::Visitor<'de> for Numbers {
        type Value = Vec<u32>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: serde::de::SeqAccess<'de>>(
            self,
            mut list: A,
        ) -> Result<Vec<u32>, A::Error> {
            Ok(std::iter::from_fn(|| list.next_element().transpose()).flatten().collect())
        }
    }

    #[derive(Deserialize)]
    struct Lenient(#[serde(deserialize_with = "numbers")] Vec<u32>);

    fn numbers<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<u32>, D::Error> {
        from.deserialize_seq(Numbers)
    }
    let Lenient(numbers) = read_or_else(r#"[1, "x", 3]"#, serde_json::from_str).unwrap();
    assert_eq!(numbers, [1, 3]);
}
