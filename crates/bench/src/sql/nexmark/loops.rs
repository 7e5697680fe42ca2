//! Four queries as one would write them with no engine, to hold SQL's operators against.
//!
//! Each has one thread and ordered input, and gives only the final table. None can take a
//! checkpoint or spill. So they are a floor, which a changelog cannot reach.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use chainring_sql::arrow::array::{Array, AsArray, StringViewArray, StructArray};
use chainring_sql::arrow::datatypes::{Int64Type, TimestampMillisecondType};
use foldhash::HashMap;
use serde_json::{Value, json};

use super::events::Generator;
use crate::checksum::Tally;
use crate::sql::checksum::{extended, weight};
use crate::usage;

pub const QUERIES: [&str; 4] = ["q5", "q7", "q15", "q19"];

const EVENTS_AT_ONCE: u64 = 2000;

/// It borrows its texts, and makes a copy of those that a query keeps.
struct Bid<'a> {
    auction: i64,
    bidder: i64,
    price: i64,
    time: i64,
    /// The columns `channel`, `url` and `extra`, and its row in them.
    texts: ([&'a StringViewArray; 3], usize),
}

impl Bid<'_> {
    fn text(&self, column: usize) -> Box<str> {
        self.texts.0[column].value(self.texts.1).into()
    }
}

trait Query: Default {
    fn add(&mut self, bid: &Bid<'_>);

    /// Gives each row of the result, as the numbers that the checksum takes of it.
    fn finish(self, emit: &mut impl FnMut(&[i64]));
}

pub fn measure(query: &str, events: u64) -> Result<Value> {
    let began = Instant::now();
    let (Tally { rows, checksum }, own) = match query {
        "q5" => run::<HotAuctions>(events),
        "q7" => run::<HighestBids>(events),
        "q15" => run::<DailyCounts>(events),
        "q19" => run::<TopBids>(events),
        _ => bail!("there are loops for {}", QUERIES.join(", ")),
    }?;
    Ok(json!({
        "query": query, "events": events, "seconds": began.elapsed().as_secs_f64(), "rows": rows,
        "checksum": checksum, "operators_ns": own.as_nanos() as f64 / events as f64,
        "peak_mb": usage::peak_mb(),
    }))
}

/// The time leaves out the generator's.
fn run<Q: Query>(events: u64) -> Result<(Tally, Duration)> {
    let (generator, mut query, mut own) = (Generator::new(), Q::default(), Duration::ZERO);
    for first in (0..events).step_by(EVENTS_AT_ONCE as usize) {
        let numbers = Vec::from_iter(first..events.min(first + EVENTS_AT_ONCE));
        let columns = generator.columns(&numbers).map_err(anyhow::Error::from_boxed)?;
        let began = Instant::now();
        each_bid(columns[3].as_struct(), |bid| query.add(&bid));
        own += began.elapsed();
    }
    let (began, mut tally) = (Instant::now(), Tally::default());
    query.finish(&mut |row| tally.add(weight(row.iter().copied().fold(0, extended))));
    Ok((tally, own + began.elapsed()))
}

fn each_bid(bids: &StructArray, mut each: impl FnMut(Bid<'_>)) {
    let [auction, bidder, price] =
        [0, 1, 2].map(|column| &bids.column(column).as_primitive::<Int64Type>().values()[..]);
    let time = &bids.column(5).as_primitive::<TimestampMillisecondType>().values()[..];
    let texts = [3, 4, 6].map(|column| bids.column(column).as_string_view());
    for row in (0..bids.len()).filter(|row| bids.is_valid(*row)) {
        let (auction, bidder, price, time) = (auction[row], bidder[row], price[row], time[row]);
        each(Bid { auction, bidder, price, time, texts: (texts, row) });
    }
}

/// q5
#[derive(Default)]
struct HotAuctions {
    /// The number of the latest slice, and the bids on each auction in it.
    latest: (i64, HashMap<i64, i64>),
    /// The slices before it that are still in a window, and their sum.
    earlier: (VecDeque<HashMap<i64, i64>>, HashMap<i64, i64>),
    result: Vec<[i64; 2]>,
}

impl HotAuctions {
    const SLIDE: i64 = 2000;
    const SLICES: usize = 5;

    fn close_window(&mut self) {
        let (slice, (slices, sum)) = (std::mem::take(&mut self.latest.1), &mut self.earlier);
        slice.iter().for_each(|(auction, bids)| *sum.entry(*auction).or_default() += bids);
        slices.push_back(slice);
        let most = sum.values().max();
        self.result.extend(sum.iter().filter(|it| Some(it.1) == most).map(|it| [*it.0, *it.1]));
        if slices.len() == Self::SLICES {
            for (auction, bids) in slices.pop_front().into_iter().flatten() {
                sum.entry(auction).and_modify(|sum| *sum -= bids);
            }
            sum.retain(|_, bids| *bids > 0);
        }
    }
}

impl Query for HotAuctions {
    fn add(&mut self, bid: &Bid<'_>) {
        if bid.time / Self::SLIDE != self.latest.0 {
            self.close_window();
            self.latest.0 = bid.time / Self::SLIDE;
        }
        *self.latest.1.entry(bid.auction).or_default() += 1;
    }

    fn finish(mut self, emit: &mut impl FnMut(&[i64])) {
        (0..Self::SLICES).for_each(|_| self.close_window());
        self.result.iter().for_each(|row| emit(row));
    }
}

/// q7. It keeps every bid by its price, as the join in the query must.
#[derive(Default)]
struct HighestBids {
    by_price: HashMap<i64, Vec<KeptBid>>,
    /// The end of each window, and its highest price.
    peaks: Vec<(i64, i64)>,
}

struct KeptBid {
    auction: i64,
    bidder: i64,
    time: i64,
    extra: Box<str>,
}

impl HighestBids {
    const SIZE: i64 = 10_000;
}

impl Query for HighestBids {
    fn add(&mut self, bid: &Bid<'_>) {
        let end = (bid.time / Self::SIZE + 1) * Self::SIZE;
        match self.peaks.last_mut().filter(|peak| peak.0 == end) {
            Some((_, price)) => *price = bid.price.max(*price),
            None => self.peaks.push((end, bid.price)),
        }
        let bids = self.by_price.entry(bid.price).or_insert_with(|| Vec::with_capacity(1));
        let Bid { auction, bidder, time, .. } = *bid;
        bids.push(KeptBid { auction, bidder, time, extra: bid.text(2) });
    }

    fn finish(self, emit: &mut impl FnMut(&[i64])) {
        for (end, price) in self.peaks {
            for KeptBid { auction, bidder, time, extra } in &self.by_price[&price] {
                if (end - Self::SIZE..=end).contains(time) {
                    emit(&[*auction, *bidder, price, *time, extra.len() as i64]);
                }
            }
        }
    }
}

/// q15
#[derive(Default)]
struct DailyCounts(Vec<Day>);

#[derive(Default)]
struct Day {
    number: i64,
    /// Of bids, bidders and auctions: all, and those in each band of price.
    counts: [[i64; 4]; 3],
    /// For each bidder and each auction, a bit for each count that it is in.
    seen: [HashMap<i64, u8>; 2],
}

impl Query for DailyCounts {
    fn add(&mut self, bid: &Bid<'_>) {
        let number = bid.time / 86_400_000;
        let day = match self.0.last_mut().filter(|day| day.number == number) {
            Some(day) => day,
            None => self.0.push_mut(Day { number, ..Day::default() }),
        };
        let band = 1 + usize::from(bid.price >= 10_000) + usize::from(bid.price >= 1_000_000);
        let mut new = [1 | 1 << band; 3];
        for ((seen, id), new) in
            day.seen.iter_mut().zip([bid.bidder, bid.auction]).zip(&mut new[1..])
        {
            let bits = seen.entry(id).or_default();
            (*new, *bits) = (*new & !*bits, *bits | *new);
        }
        for (counts, new) in day.counts.iter_mut().zip(new) {
            counts[0] += i64::from(new & 1);
            counts[band] += i64::from(new >> band & 1);
        }
    }

    fn finish(self, emit: &mut impl FnMut(&[i64])) {
        let name = "yyyy-MM-dd".len() as i64;
        self.0.iter().for_each(|day| emit(&[&[name], day.counts.as_flattened()].concat()));
    }
}

/// q19
#[derive(Default)]
struct TopBids(HashMap<i64, Vec<Ranked>>);

struct Ranked {
    order: (Reverse<i64>, i64),
    bidder: i64,
    texts: [Box<str>; 3],
}

impl Query for TopBids {
    fn add(&mut self, bid: &Bid<'_>) {
        let (top, order) = (self.0.entry(bid.auction).or_default(), (Reverse(bid.price), bid.time));
        let place = top.partition_point(|other| other.order <= order);
        if place < 10 {
            top.truncate(9);
            let texts = [0, 1, 2].map(|column| bid.text(column));
            top.insert(place, Ranked { order, bidder: bid.bidder, texts });
        }
    }

    fn finish(self, emit: &mut impl FnMut(&[i64])) {
        for (auction, top) in self.0 {
            for (Ranked { order: (Reverse(price), time), bidder, texts }, place) in
                top.into_iter().zip(1..)
            {
                let [channel, url, extra] = texts.map(|text| text.len() as i64);
                emit(&[auction, bidder, price, channel, url, time, extra, place]);
            }
        }
    }
}
