//! People, auctions and bids. Every field of every event is made, whatever a query reads.

use std::sync::Arc;

use chainring::Fallible;
use chainring_sql::arrow::array::{
    ArrayRef, Int32Array, Int64Array, StringViewArray, StructArray, TimestampMillisecondArray,
    UInt32Array,
};
use chainring_sql::arrow::buffer::BooleanBuffer;
use chainring_sql::arrow::compute::take;
use chainring_sql::arrow::datatypes::{DataType, Field};

use crate::orders::mix;

/// The events of a round: one person, three auctions, and bids.
pub const ROUND: u64 = 50;

const FIRST_TIME: u64 = 1_735_689_595_000;
const CITIES: [&str; 10] = [
    "Tucson",
    "Flagstaff",
    "Sacramento",
    "San Diego",
    "Pocatello",
    "Eugene",
    "Salem",
    "Spokane",
    "Tacoma",
    "Laramie",
];
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const HOT_CHANNELS: [&str; 4] = ["Apple", "Google", "Facebook", "Baidu"];

fn pick(salt: u64, i: u64, j: u64, bound: u64) -> u64 {
    (mix(salt << 48 | i << 16 | j) >> 1) % bound
}

fn word(salt: u64, i: u64, min: u64, max: u64) -> String {
    let length = min + pick(salt, i, 0, max - min + 1);
    (0..length).map(|j| char::from(b'a' + pick(salt, i, j + 1, 26) as u8)).collect()
}

fn url(channel: u64) -> String {
    let [a, b, c] = [11, 12, 13].map(|salt| word(salt, channel, 3, 4));
    let url = format!("https://www.example.com/{a}/{b}/{c}/item.htm?query=1");
    if channel < 10_000 && pick(14, channel, 0, 10) > 0 {
        return format!("{url}&channel_id={}", pick(14, channel, 1, (1 << 31) - 1));
    }
    url
}

/// What a field's numbers stand for.
enum Kind {
    Number,
    Time,
    /// Places in this pool of strings.
    Text(StringViewArray),
}

fn pool(size: u64, text: impl Fn(u64) -> String) -> Kind {
    Kind::Text(StringViewArray::from_iter_values((0..size).map(text)))
}

/// The random numbers of one event.
struct Draws {
    n: u64,
    bits: [u64; 4],
}

impl Draws {
    fn draw(&self, k: usize, bound: u64) -> u64 {
        (((self.bits[k / 3] >> (21 * (k % 3))) & 0x1F_FFFF) * bound) >> 21
    }

    fn near(&self, k: usize, last: u64, recent: u64) -> u64 {
        let count = recent.min(last + 1);
        last + 1 - count + self.draw(k, count + 10)
    }

    /// `hot`, but for one time in `odds`.
    fn id(&self, k: usize, odds: u64, hot: u64, last: u64, recent: u64) -> u64 {
        1000 + if self.draw(k, odds) > 0 { hot } else { self.near(k + 1, last, recent) }
    }

    fn price(&self, k: usize, steps: &[u64]) -> u64 {
        let i = self.draw(k, 1024) as usize;
        (steps[i] + self.draw(k + 1, steps[i + 1] - steps[i])) / 10 * 10 + self.n % 10
    }
}

pub struct Generator {
    price_steps: Vec<u64>,
    /// The fields of a person, an auction and a bid.
    records: [Vec<(&'static str, Kind)>; 3],
}

impl Generator {
    pub fn new() -> Self {
        use Kind::{Number, Time};
        let words = |salt, min, max| pool(1024, |i| word(salt, i, min, max));
        let digit =
            |i, j| if j % 5 == 4 { ' ' } else { char::from(b'0' + pick(5, i, j, 10) as u8) };
        let channel = |c: u64| {
            c.checked_sub(10_000)
                .map_or(format!("channel-{c}"), |hot| HOT_CHANNELS[hot as usize].to_owned())
        };
        let person = vec![
            ("id", Number),
            ("name", pool(1024, |i| format!("{} {}", word(1, i, 3, 6), word(2, i, 5, 7)))),
            (
                "emailAddress",
                pool(1024, |i| format!("{}@{}.com", word(3, i, 3, 6), word(4, i, 3, 4))),
            ),
            ("creditCard", pool(1024, |i| (0..19).map(|j| digit(i, j)).collect())),
            ("city", Kind::Text(CITIES.to_vec().into())),
            ("state", Kind::Text(STATES.to_vec().into())),
            ("dateTime", Time),
            ("extra", words(6, 111, 167)),
        ];
        let auction = vec![
            ("id", Number),
            ("itemName", words(7, 3, 19)),
            ("description", words(8, 3, 99)),
            ("initialBid", Number),
            ("reserve", Number),
            ("dateTime", Time),
            ("expires", Time),
            ("seller", Number),
            ("category", Number),
            ("extra", words(9, 312, 468)),
        ];
        let bid = vec![
            ("auction", Number),
            ("bidder", Number),
            ("price", Number),
            ("channel", pool(10_004, channel)),
            ("url", pool(10_004, url)),
            ("dateTime", Time),
            ("extra", words(10, 54, 82)),
        ];
        let steps =
            std::iter::successors(Some(100_000_000_u64), |x| Some(x + x * 13_583 / 1_000_000));
        Self {
            price_steps: steps.take(1025).map(|x| x / 1_000_000).collect(),
            records: [person, auction, bid],
        }
    }

    /// The columns `event_type`, `person`, `auction` and `bid`, for the events with these numbers.
    pub fn columns(&self, events: &[u64]) -> Fallible<Vec<ArrayRef>> {
        let mut numbers = self
            .records
            .each_ref()
            .map(|fields| Vec::from_iter(fields.iter().map(|_| vec![0; events.len()])));
        let mut types = vec![0; events.len()];
        for (row, &n) in events.iter().enumerate() {
            let it = Draws { n, bits: [0, 1, 2, 3].map(|word| mix(4 * n + word)) };
            let (round, place, time) = (n / ROUND, n % ROUND, FIRST_TIME + n / 10);
            let (last, any, price) =
                (3 * round + 2, |k| it.draw(k, 1024), |k| it.price(k, &self.price_steps));
            let mut set = |record: usize, values: &[u64]| {
                types[row] = record as i32;
                values
                    .iter()
                    .zip(&mut numbers[record])
                    .for_each(|(value, column)| column[row] = *value as i64);
            };
            match place {
                0 => set(
                    0,
                    &[
                        1000 + round,
                        any(0),
                        any(1),
                        any(2),
                        it.draw(3, 10),
                        it.draw(4, 6),
                        time,
                        any(5),
                    ],
                ),
                1..=3 => {
                    let (id, seller) =
                        (1000 + 3 * round + place - 1, it.id(7, 4, round / 100 * 100, round, 1000));
                    let (reserve, expires) = (price(2) + price(4), time + 1 + it.draw(6, 333));
                    set(
                        1,
                        &[
                            id,
                            any(0),
                            any(1),
                            price(2),
                            reserve,
                            time,
                            expires,
                            seller,
                            10 + it.draw(9, 5),
                            any(10),
                        ],
                    );
                }
                _ => {
                    let auction = it.id(0, 2, last / 100 * 100, last, 101);
                    let bidder = it.id(2, 4, round / 100 * 100 + 1, round, 1000);
                    let channel =
                        if it.draw(6, 2) > 0 { 10_000 + it.draw(7, 4) } else { it.draw(7, 10_000) };
                    set(2, &[auction, bidder, price(4), channel, channel, time, any(8)]);
                }
            }
        }
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (record, (fields, numbers)) in (0..).zip(self.records.iter().zip(numbers)) {
            let arrays =
                fields.iter().zip(numbers).map(|((_, kind), numbers)| array(kind, numbers));
            let arrays = arrays.collect::<Fallible<Vec<_>>>()?;
            let types_of = arrays.iter().map(|array| array.data_type().clone());
            let field = |((name, _), ty): (&(&str, Kind), DataType)| Field::new(*name, ty, true);
            let is_there = BooleanBuffer::collect_bool(types.len(), |row| types[row] == record);
            let fields = fields.iter().zip(types_of).map(field).collect();
            columns.push(Arc::new(StructArray::try_new(fields, arrays, Some(is_there.into()))?));
        }
        columns.insert(0, Arc::new(Int32Array::from(types)));
        Ok(columns)
    }
}

fn array(kind: &Kind, numbers: Vec<i64>) -> Fallible<ArrayRef> {
    Ok(match kind {
        Kind::Number => Arc::new(Int64Array::from(numbers)),
        Kind::Time => Arc::new(TimestampMillisecondArray::from(numbers)),
        Kind::Text(pool) => {
            take(pool, &UInt32Array::from_iter_values(numbers.iter().map(|it| *it as u32)), None)?
        }
    })
}

#[cfg(test)]
mod tests {
    use chainring_sql::{Column, Value};

    use super::*;

    #[test]
    fn the_events_are_those_of_flinks_side() {
        let generator = Generator::new();
        for line in include_str!("../../../nexmark/vectors.jsonl").lines() {
            let event: serde_json::Value = line.parse().unwrap();
            let record = event["event_type"].as_u64().unwrap() as usize;
            let columns = Column::all(&generator.columns(&[event["n"].as_u64().unwrap()]).unwrap());
            let made = columns[1 + record].get(0);
            let expected = generator.records[record].iter().map(|(name, _)| {
                let value = &event[["person", "auction", "bid"][record]][name];
                value.as_i64().map_or_else(|| value.as_str().into(), Value::Int)
            });
            assert_eq!(made, expected.collect(), "{line}");
        }
    }
}
