//! Orders and payments as functions of a seed, and what the job must make of them.

use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// Each tick has an order and a payment.
pub const TICKS_PER_SECOND: u64 = 500;
/// How long an order waits for payments, which is what makes the state large.
pub const TERM: Duration = Duration::from_secs(180);
pub const TERM_TICKS: u64 = TERM.as_secs() * TICKS_PER_SECOND;
/// The most by which a record's time lies behind its tick.
pub const DISORDER: Duration = Duration::from_secs(2);

/// 2026-01-01T00:00:00Z.
const FIRST_TIME: i64 = 1_767_225_600_000;
const ACTIVE_USERS: u64 = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub id: u64,
    pub user: u64,
    pub time: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Payment {
    pub order: u64,
    pub cents: u64,
    pub time: i64,
}

/// The rows of the join, and the sum of their payments.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub rows: u64,
    pub cents: u64,
}

#[derive(Clone, Copy)]
pub struct Input {
    pub seed: u64,
}

impl Input {
    /// Users come and go, so that state which is kept for a past user shows as growth.
    pub fn order(self, tick: u64) -> Order {
        let mut random = self.random(2 * tick);
        let user = tick / 20 + random.u64(..ACTIVE_USERS);
        Order { id: tick, user, time: time_of(tick, &mut random) }
    }

    /// An order may get none or several, and some come after its term.
    pub fn payment(self, tick: u64) -> Payment {
        let mut random = self.random(2 * tick + 1);
        let age = random.u64(..=tick.min(TERM_TICKS * 11 / 10));
        Payment {
            order: tick - age,
            cents: random.u64(1..10_000),
            time: time_of(tick, &mut random),
        }
    }

    /// What the join makes of so many ticks, worked out without chainring.
    pub fn totals(self, ticks: u64) -> Totals {
        let (mut totals, mut is_paid) = (Totals::default(), vec![false; ticks as usize]);
        for payment in (0..ticks).map(|tick| self.payment(tick)) {
            let delay = payment.time - self.order(payment.order).time;
            if (0..=TERM.as_millis() as i64).contains(&delay) {
                is_paid[payment.order as usize] = true;
                totals.rows += 1;
                totals.cents += payment.cents;
            }
        }
        totals.rows += is_paid.iter().filter(|is_paid| !**is_paid).count() as u64;
        totals
    }

    fn random(self, record: u64) -> Rng {
        Rng::with_seed(self.seed << 40 ^ record).fork()
    }
}

fn time_of(tick: u64, random: &mut Rng) -> i64 {
    let behind = random.i64(0..DISORDER.as_millis() as i64);
    FIRST_TIME + (tick * 1000 / TICKS_PER_SECOND) as i64 - behind
}
