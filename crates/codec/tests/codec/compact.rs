//! Values without names: those that can do without come back, and all others are turned away.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr};

use chainring_codec::compact::{Writer, decode_into};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

/// Whether the values are taken. Only samples and those with something new are checked.
fn are_carried<T: Serialize + DeserializeOwned + PartialEq + Debug>(values: &[T]) -> bool {
    let (mut bytes, mut copies) = (Vec::new(), Vec::<T>::new());
    let is_taken = Writer::new(0).write(values, &mut bytes).is_ok();
    if is_taken {
        let mut rest = &bytes[..];
        decode_into(&mut rest, values.len(), &mut copies).unwrap();
        assert_eq!((&copies[..], rest), (values, &[][..]));
    }
    is_taken
}

#[test]
fn numbers_of_every_length_come_back() {
    let edges = (0..64).flat_map(|bit| [(1_u64 << bit) - 1, 1 << bit, !0 << bit]);
    for number in edges {
        let all = (number, number as i64, number as u32, number as i16, number as u8, number as i8);
        assert!(are_carried(&[all]) && are_carried(&[number]), "{number}");
        assert!(are_carried(&[(u128::from(number) << 60, -i128::from(number), number as f32)]));
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Event {
    Ping,
    Moved(f64, f64),
    Seen(Option<Option<IpAddr>>),
    Order {
        #[serde(alias = "key", alias = "an_id")]
        id: u64,
        #[serde(default)]
        lines: Vec<(String, char, bool)>,
        tags: BTreeMap<String, ()>,
    },
}

#[test]
fn derived_types_need_no_names() {
    let (lines, tags) = (vec![("é".to_owned(), '𝄞', true)], [("new".to_owned(), ())].into());
    assert!(are_carried(&[
        Event::Ping,
        Event::Moved(-0.0, 1e300),
        Event::Seen(Some(None)),
        Event::Seen(Some("::1".parse().ok())),
        Event::Order { id: 7, lines, tags },
    ]));
}

/// A value that comes after many which have nothing in its place.
fn late<T>(value: T) -> Vec<Option<T>> {
    (0..1000).map(|_| None).chain([Some(value)]).collect()
}

macro_rules! types {
    ($($item:item)*) => {$(#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)] $item)*};
}

types! {
    struct Sparse { #[serde(skip_serializing_if = "Option::is_none")] a: Option<u32>, b: u32 }
    struct Flat { #[serde(flatten)] inner: Pair }
    #[serde(tag = "kind")] enum Tagged { #[default] Only }
    enum Renumbered { #[serde(skip)] #[default] Never, First, Second }
    struct Pair { a: u32, b: u32 }
    struct Backwards { b: u32, a: u32 }
    #[serde(into = "Pair", from = "Backwards")] struct Swapped(u32, u32);
    struct OneWay { #[serde(skip_deserializing)] a: u32, #[serde(skip_serializing, default)] b: u32 }
    struct Unsigned(#[serde(deserialize_with = "as_unsigned")] i64);
    struct Lenient(#[serde(deserialize_with = "or_nothing")] ());
}

impl From<Swapped> for Pair {
    fn from(Swapped(a, b): Swapped) -> Self {
        Self { a, b }
    }
}

impl From<Backwards> for Swapped {
    fn from(Backwards { a, b }: Backwards) -> Self {
        Self(a, b)
    }
}

fn as_unsigned<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
    u64::deserialize(from).map(|number| number as i64)
}

fn or_nothing<'de, D: Deserializer<'de>>(from: D) -> Result<(), D::Error> {
    _ = serde_json::Value::deserialize(from);
    Ok(())
}

#[test]
fn a_type_that_needs_names_is_found_out_even_by_a_value_that_would_come_back() {
    assert!(!are_carried(&late(Sparse::default())));
    assert!(!are_carried(&late(Flat::default())));
    assert!(!are_carried(&late(Tagged::Only)));
    assert!(!are_carried(&late(serde_json::json!(1))));
    assert!(!are_carried(&late(Renumbered::First)));
    assert!(!are_carried(&late(Swapped(5, 5))));
    assert!(!are_carried(&late(OneWay::default())));
    assert!(!are_carried(&late(Unsigned(0))));
    assert!(!are_carried(&late(Lenient(()))));
}

#[test]
fn a_part_that_needs_names_is_found_where_another_looks_like_it() {
    type Corners = ((Option<u8>, Option<u64>), (Option<serde_json::Value>, Option<u8>));
    let sound: Corners = ((None, Some(1)), (None, None));
    assert!(!are_carried(&[sound, ((None, None), (Some(1.into()), None))]));

    types! { struct Lists(Vec<Option<u64>>, #[serde(deserialize_with = "as_anything")] Vec<Option<u64>>); }
    fn as_anything<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Option<u64>>, D::Error> {
        let values = Vec::<Option<serde_json::Value>>::deserialize(from)?;
        Ok(values.into_iter().map(|value| value?.as_u64()).collect())
    }
    let sound = Lists(vec![Some(1)], vec![None]);
    assert!(are_carried(std::slice::from_ref(&sound)));
    assert!(!are_carried(&[sound, Lists(vec![Some(1)], vec![None, Some(1)])]));
}

#[test]
fn text_comes_back_whole_or_is_turned_away() {
    let addresses = ["[fe80::1]:80", "[fe80::1%3]:80"].map(|it| it.parse::<SocketAddr>().unwrap());
    assert!(are_carried(&addresses));
    assert!(are_carried(&[serde_json::json!("any text")]));

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Ambiguous {
        Name(String),
        Address(String),
    }
    assert!(!are_carried(&[Ambiguous::Name("a".into()), Ambiguous::Address("a".into())]));
}

#[test]
fn a_tree_of_endless_forms_is_given_up_on() {
    types! { struct Tree(Option<Box<Tree>>, Option<Box<Tree>>); }
    let tree = |turns: u32| {
        let grow = |tree, bit: u32| match (turns >> bit & 1, Some(Box::new(tree))) {
            (0, branch) => Tree(branch, None),
            (_, branch) => Tree(None, branch),
        };
        (0..13).fold(Tree::default(), grow)
    };
    assert!(are_carried(&Vec::from_iter((0..50).map(tree))));
    assert!(!are_carried(&Vec::from_iter((0..1 << 13).map(tree))));
}

#[test]
fn a_type_that_changes_only_some_values_is_found_out_by_the_first_of_them() {
    types! { struct Size(#[serde(deserialize_with = "absolute")] i64); }
    fn absolute<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
        i64::deserialize(from).map(i64::abs)
    }
    let sizes = |last: i64| (1..10).chain([last]).map(Size);
    assert!(are_carried(&Vec::from_iter(sizes(0))));
    assert!(!are_carried(&Vec::from_iter(sizes(-1))));
    assert!(!are_carried(&Vec::from_iter(sizes(-1).map(|size| vec![Size(1), size]))));
}
