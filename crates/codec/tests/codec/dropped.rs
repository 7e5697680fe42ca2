//! Stored fields that a type has no place for.

use std::collections::HashMap;

use chainring_codec::{DroppedFields, Fate, to_vec};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// The fields that are dropped. One that may have been renamed ends in `?`.
fn dropped<T: Serialize + DeserializeOwned>(stored: impl IntoIterator<Item = Value>) -> String {
    let mut fields = DroppedFields::default();
    for value in stored {
        fields.decode::<T>(&mut &to_vec(&value).unwrap()[..]).unwrap();
    }
    let name = |(name, fate)| format!("{name}{}", if fate == Fate::Removed { "" } else { "?" });
    fields.found().map(name).collect::<Vec<_>>().join(" ")
}

#[derive(Serialize, Deserialize)]
struct Order {
    id: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Aliased {
    id: u8,
    #[serde(alias = "coupon", default)]
    code: String,
}

#[derive(Serialize, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

#[test]
fn a_renamed_field_is_told_from_a_removed_one() {
    assert_eq!(dropped::<Order>([json!({"id": 1, "coupon": "A"})]), "coupon?");
    assert_eq!(dropped::<Order>([json!({"id": 1, "code": "A", "tax": {"rate": 1}})]), "tax");
}

#[test]
fn a_field_that_held_nothing_is_no_loss() {
    assert_eq!(dropped::<Order>([json!({"id": 1, "coupon": null})]), "");
}

#[test]
fn a_field_is_found_in_any_value_and_at_any_depth() {
    let (empty, full) = (json!({"id": 1, "coupon": null}), json!({"id": 1, "coupon": "A"}));
    let stored = [json!({}), json!({"ann": [empty]}), json!({"bob": [empty, full]})];
    assert_eq!(dropped::<HashMap<String, Vec<Order>>>(stored), "coupon?");
}

#[test]
fn a_field_is_found_in_serdes_own_buffer() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Event {
        Kept(Aliased),
        Lost(Order),
    }
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Any {
        Order(Order),
    }
    let stored = || [json!({"id": 1, "coupon": "A"})];
    assert_eq!(dropped::<Flat<Order>>(stored()), "coupon?");
    assert_eq!(dropped::<Any>(stored()), "coupon?");
    assert_eq!(dropped::<Flat<Option<Order>>>([json!({"id": "no number"})]), "id?");
    let event = |name| json!({"type": name, "id": 1, "coupon": "A"});
    assert_eq!(dropped::<Event>([event("Kept")]), "");
    assert_eq!(dropped::<Event>([event("Kept"), event("Lost")]), "coupon?");
}

#[test]
fn a_field_that_an_alias_or_a_map_takes_is_not_dropped() {
    let stored = || [json!({"id": 1, "coupon": "A"}), json!({"id": 1, "coupon": ""})];
    assert_eq!(dropped::<Flat<Aliased>>(stored()), "");
    assert_eq!(dropped::<Flat<HashMap<String, Value>>>(stored()), "");
    assert_eq!(dropped::<Aliased>([json!({"id": 1, "coupon": "A", "tax": 1})]), "tax?");
}
