//! Which values are found not to come back as they were, and which must pass.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use chainring_codec::{OwnedVariant, RoundTrips, Variant, to_vec};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::json;

/// Whether the value was checked, or the refusal.
fn check<T: Serialize + DeserializeOwned>(
    trips: &mut RoundTrips,
    value: &T,
) -> Result<bool, String> {
    let copy = trips.check::<OwnedVariant<T>>(&Variant(value), &to_vec(value).unwrap());
    copy.map(|copy| copy.is_some())
        .map_err(|error| error.to_string().replace("codec::checks::", ""))
}

#[track_caller]
fn passes<T: Serialize + DeserializeOwned>(value: T) {
    assert_eq!(check(&mut RoundTrips::default(), &value), Ok(true));
}

#[track_caller]
fn refused<T: Serialize + DeserializeOwned>(value: T, phrase: &str) {
    let refusal = check(&mut RoundTrips::default(), &value).unwrap_err();
    assert!(refusal.contains(phrase), "{phrase:?} is not in: {refusal}");
}

fn from_dollars<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    u64::deserialize(from).map(|dollars| dollars * 100)
}

#[derive(Serialize, Deserialize)]
struct Price {
    item: String,
    #[serde(deserialize_with = "from_dollars")]
    cents: u64,
}

fn price(cents: u64) -> Price {
    Price { item: "tea".into(), cents }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Order {
    Placed { id: u32 },
    Paid { id: u32, cents: u64 },
    Cancelled { id: u32 },
}

#[derive(Serialize, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

#[derive(Serialize, Deserialize)]
struct Limit {
    wei: u128,
}

#[test]
fn attributes_that_work_one_way_are_refused_by_field() {
    #[derive(Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename(deserialize = "couponCode"))]
        coupon: Option<u8>,
    }
    #[derive(Serialize, Deserialize)]
    struct Unread {
        #[serde(skip_deserializing)]
        score: u8,
    }
    #[derive(Serialize, Deserialize)]
    struct Unwritten {
        #[serde(skip_serializing_if = "Option::is_none", alias = "memo")]
        note: Option<u8>,
        #[serde(skip_serializing)]
        _secret: Option<u8>,
    }
    refused(vec![price(0), price(5)], "the field `cents` of `Price` comes back changed");
    refused(HashMap::from([(1, Flat { inner: price(5) })]), "the field `cents` of `Flat`");
    refused(Renamed { coupon: Some(1) }, "the field `coupon` of `");
    refused(Unread { score: 1 }, "the field `score` of `");
    let unwritten = Unwritten { note: None, _secret: Some(1) };
    refused([unwritten], "the field `_secret` of `Unwritten` is read but never written");
}

#[test]
fn an_untagged_variant_that_another_shadows_is_refused() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Number {
        Narrow(u8),
        Wide(u64),
    }
    passes(Order::Placed { id: 1 });
    refused([Order::Paid { id: 1, cents: 2 }], "the field `cents` of `Order`");
    refused(Order::Cancelled { id: 1 }, "a value of `Order` comes back changed");
    passes([Number::Narrow(1), Number::Wide(256)]);
    refused([Number::Wide(1)], "comes back changed");
}

#[test]
fn a_wide_integer_in_serdes_own_buffer_is_refused_by_field() {
    passes(Limit { wei: u128::MAX });
    refused(Flat { inner: Limit { wei: 5 } }, "the field `wei` of `Flat` cannot be read back");
    refused(Flat { inner: Some(Limit { wei: 5 }) }, "the field `wei` of `Flat` comes back changed");
}

#[test]
fn a_list_must_keep_its_order_and_a_set_need_not() {
    #[derive(Serialize, Deserialize)]
    struct Sorted(#[serde(deserialize_with = "sorted")] Vec<u8>);
    fn sorted<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BinaryHeap::deserialize(from).map(BinaryHeap::into_sorted_vec)
    }
    refused(Sorted(vec![2, 1]), "the field `0` of `");

    #[derive(Clone, Serialize, Deserialize)]
    #[serde(from = "Listed", into = "Listed")]
    struct Tags(HashSet<u8>);
    #[derive(Serialize, Deserialize)]
    struct Listed(Vec<u8>);
    impl From<Tags> for Listed {
        fn from(tags: Tags) -> Self {
            Self(Vec::from_iter(tags.0))
        }
    }
    impl From<Listed> for Tags {
        fn from(listed: Listed) -> Self {
            Self(HashSet::from_iter(listed.0))
        }
    }
    for size in 0..50 {
        let set = HashSet::<u8>::from_iter(0..size);
        passes(HashMap::<_, _>::from_iter((0..size).map(|n| (n.to_string(), set.clone()))));
        passes((BinaryHeap::from_iter(0..size), Tags(set)));
    }
}

#[test]
fn values_that_are_odd_but_come_back_pass() {
    #[derive(Default, Serialize, Deserialize)]
    struct Lenient {
        #[serde(alias = "total", alias = "amount")]
        sum: u8,
        #[serde(skip_serializing_if = "Option::is_none", alias = "memo")]
        note: Option<u8>,
        #[serde(skip_serializing_if = "Vec::is_empty", default, alias = "labels")]
        tags: Vec<u8>,
        #[serde(skip)]
        _cache: u8,
    }
    passes((f64::NAN, -0.0f32, Some(None::<u8>), Some(()), (), i128::MIN));
    passes((Arc::<str>::from("shared"), IpAddr::from([10, 0, 0, 1]), std::time::UNIX_EPOCH));
    passes(Cow::Borrowed("it comes back owned"));
    passes(json!({"a": [null, 1, -1, 1.0, "b"], "c": {}}));
    passes(Flat { inner: HashMap::from([("a".to_owned(), 1), ("b".to_owned(), 2)]) });
    passes([Lenient::default(), Lenient { note: Some(1), tags: vec![1], ..Lenient::default() }]);
    passes(Lenient { note: Some(1), tags: vec![1], ..Lenient::default() });
}

#[test]
fn a_value_that_changes_by_itself_is_not_refused() {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Age(Cell<u32>, #[serde(skip)] u32);
    impl Serialize for Age {
        fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            self.0.replace(self.0.get() + self.1).serialize(out)
        }
    }
    assert_eq!(check(&mut RoundTrips::default(), &Age(Cell::new(0), 1)), Ok(false));
}

#[test]
fn few_values_of_a_known_shape_are_checked_and_every_new_shape_is() {
    fn after_many<T: Serialize + DeserializeOwned>(sound: impl Fn(u32) -> T, faulty: T) {
        let mut trips = RoundTrips::default();
        let checked = (0..10_000).filter(|n| check(&mut trips, &sound(*n)).unwrap()).count();
        assert!((40..200).contains(&checked), "{checked}");
        assert!(check(&mut trips, &faulty).is_err());
        assert!(check(&mut trips, &faulty).is_err(), "it is no longer new, and still refused");
    }
    let placed = |id| Order::Placed { id };
    after_many(|_| price(0), price(5));
    after_many(placed, Order::Cancelled { id: 1 });
    after_many(
        |n| Vec::from_iter((0..n % 9).map(placed)),
        vec![placed(1), Order::Paid { id: 1, cents: 1 }],
    );
}

#[test]
fn an_alias_may_be_the_name_of_a_field_around_it() {
    #[derive(Serialize, Deserialize)]
    struct Reading {
        #[serde(alias = "value", alias = "price")]
        celsius: f64,
    }
    #[derive(Serialize, Deserialize)]
    struct Outer {
        value: Reading,
    }
    #[derive(Serialize, Deserialize)]
    enum Line {
        Sold {
            #[serde(alias = "Sold")]
            unit_price: Reading,
        },
    }
    passes(Outer { value: Reading { celsius: 1.0 } });
    passes(Line::Sold { unit_price: Reading { celsius: 1.0 } });
}

#[test]
fn an_unwritten_field_is_found_in_a_variant_and_beside_a_skipped_list() {
    #[derive(Serialize, Deserialize)]
    enum Tab {
        Open {
            id: u32,
            #[serde(skip_serializing, default, rename = "total")]
            _total: u64,
        },
        Closed {
            id: u32,
            #[serde(alias = "sum")]
            total: u64,
        },
    }
    #[derive(Default, Serialize, Deserialize)]
    struct Cart {
        #[serde(skip_serializing_if = "Vec::is_empty", default, alias = "lines")]
        items: Vec<u8>,
        #[serde(skip_serializing, default)]
        _total: u64,
    }
    let closed = || Tab::Closed { id: 1, total: 2 };
    passes(closed());
    refused([closed(), Tab::Open { id: 1, _total: 2 }], "the field `total` of `Tab` is read but");
    refused(Vec::from_iter((0..99).map(|_| Cart::default())), "the field `_total` of `Cart`");

    let mut trips = RoundTrips::default();
    trips.check_next(usize::MAX);
    (0..10).for_each(|_| assert_eq!(check(&mut trips, &closed()), Ok(true)));
    for _ in 0..2 {
        assert!(check(&mut trips, &Tab::Open { id: 1, _total: 2 }).is_err());
    }
}

#[test]
fn an_unwritten_field_is_found_under_a_tag_and_in_a_field_of_a_flattened_struct() {
    #[derive(Default, Serialize, Deserialize)]
    struct Cart {
        id: u32,
        #[serde(skip_serializing, default)]
        _total: u64,
    }
    #[derive(Serialize, Deserialize)]
    struct Visit {
        cart: Cart,
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tab {
        Open {
            id: u32,
            #[serde(skip_serializing, default)]
            _total: u64,
        },
        Paid {
            #[serde(alias = "number")]
            id: u32,
            #[serde(skip)]
            _cache: u8,
        },
        Left {
            #[serde(skip_serializing_if = "Vec::is_empty", default)]
            items: Vec<u8>,
            at: u8,
        },
        Held(Cart),
        Gone,
    }
    let paid = || Tab::Paid { id: 1, _cache: 0 };
    passes([paid(), Tab::Left { items: vec![], at: 1 }, Tab::Gone]);
    refused([paid(), Tab::Open { id: 1, _total: 2 }], "a field of `Tab::Open` is read but never");
    refused(Tab::Held(Cart::default()), "a field of `Cart` is read but never written");
    refused(Flat { inner: Visit { cart: Cart::default() } }, "a field of `Cart` is read but");
}

#[test]
fn a_set_written_as_one_text_passes_and_hides_no_fault_beside_it() {
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(from = "String", into = "String")]
    struct Tags(HashSet<String>);
    impl From<Tags> for String {
        fn from(tags: Tags) -> Self {
            Vec::from_iter(tags.0).join(",")
        }
    }
    impl From<String> for Tags {
        fn from(text: String) -> Self {
            Self(text.split(',').map(str::to_owned).collect())
        }
    }
    #[derive(Serialize, Deserialize)]
    struct Item {
        tags: Tags,
        price: Price,
    }
    for size in 1..20 {
        let tags = Tags((0..size).map(|n| n.to_string()).collect());
        passes(tags.clone());
        passes(Item { tags: tags.clone(), price: price(0) });
        refused(Item { tags, price: price(5) }, "the field `cents` of `Price`");
    }
}

#[test]
fn a_map_with_a_fixed_hasher_may_be_written_as_pairs() {
    type Fixed = std::hash::BuildHasherDefault<std::hash::DefaultHasher>;
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(from = "Pairs", into = "Pairs")]
    struct Counts(HashMap<u8, u8, Fixed>);
    #[derive(Serialize, Deserialize)]
    struct Pairs(Vec<(u8, u8)>);
    impl From<Counts> for Pairs {
        fn from(counts: Counts) -> Self {
            Self(Vec::from_iter(counts.0))
        }
    }
    impl From<Pairs> for Counts {
        fn from(pairs: Pairs) -> Self {
            Self(HashMap::from_iter(pairs.0))
        }
    }
    let mut counts = HashMap::with_capacity_and_hasher(1000, Fixed::default());
    counts.extend((0..20).map(|n| (n, n)));
    passes(Counts(counts));
}

#[test]
fn an_unread_field_is_refused_though_each_copy_gets_another_default() {
    #[derive(Serialize, Deserialize)]
    struct Visit {
        #[serde(skip_deserializing, default = "next_id")]
        id: u32,
    }
    fn next_id() -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }
    refused(Visit { id: 0 }, "the field `id` of `");
}
