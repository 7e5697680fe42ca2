//! Reading with another type than wrote.

use std::collections::BTreeMap;

use chainring_codec::{from_slice, to_vec};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

fn read<T: DeserializeOwned>(stored: impl Serialize) -> Result<T, String> {
    from_slice(&to_vec(&stored).unwrap()).map_err(|error| error.to_string())
}

#[derive(Debug, PartialEq, Deserialize)]
struct Order {
    price: u8,
    #[serde(default)]
    note: String,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Account {
    orders: Vec<Order>,
}

#[test]
fn a_new_field_takes_its_default() {
    assert_eq!(read(json!({"price": 3})), Ok(Order { price: 3, note: String::new() }));
}

#[test]
fn errors_name_the_path() {
    let error = read::<Account>(json!({"orders": [{"price": 1}, {"price": 300}]})).unwrap_err();
    assert_eq!(error, "at `orders[1].price`: invalid value: integer `300`, expected u8");
    let error = read::<BTreeMap<(u8, u8), Order>>(BTreeMap::from([((1, 2), json!({}))]));
    assert_eq!(error.unwrap_err(), "at `[[1,2]]`: missing field `price`");
}

#[test]
fn numbers_convert_only_exactly() {
    assert_eq!(read(7u8), Ok(7i128));
    assert_eq!(read(7u64), Ok(7f32));
    assert_eq!(read(0.5f64), Ok(0.5f32));
    assert_eq!(read(0.1f32), Ok(f64::from(0.1f32)));
    assert!(read::<f32>(f64::NAN).unwrap().is_nan());
    assert_eq!(read::<f32>(0.1f64).unwrap_err(), "0.1 does not fit exactly in an f32");
    assert!(read::<f32>(1e300).is_err());
    assert!(read::<f32>((1 << 24) + 1).is_err());
    assert!(read::<f64>(u64::MAX).is_err());
    assert!(read::<f64>(i64::MAX).is_err());
    assert!(read::<u64>(-1).is_err());
    assert!(read::<u64>(1.5).is_err());
    assert!(read::<u64>(u128::MAX).is_err());
    assert!(read::<i128>(u128::MAX).is_err());
}

#[test]
fn variants_go_by_name() {
    #[derive(Serialize)]
    enum Old {
        Open,
        Closed(u8),
        Lost,
        Held(u8),
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum New {
        Closed(u8),
        Missing,
        Open,
        Held,
    }
    assert_eq!(read([Old::Open, Old::Closed(1)]), Ok([New::Open, New::Closed(1)]));
    assert!(read::<New>(Old::Lost).unwrap_err().contains("unknown variant `Lost`"));
    assert!(read::<New>(Old::Held(1)).is_err());
    assert!(read::<New>(1).is_err());
    assert!(read::<New>(BTreeMap::from([(0, 1)])).is_err());
}

#[test]
fn nothing_is_read_by_position_or_cut_short() {
    assert!(read::<Order>((1, "note")).is_err());
    assert!(read::<Order>(BTreeMap::from([(0, 1)])).is_err());
    assert_eq!(
        read::<(u8, u8)>((1, 2, 3)).unwrap_err(),
        "3 elements are stored, but the type takes 2"
    );
    assert!(read::<Option<u8>>(Some(None::<u8>)).is_err());
}
