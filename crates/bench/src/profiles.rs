//! The workloads whose state is larger than memory, as `flink/FlinkStateBench.java` defines them.

use chainring::prelude::*;

use crate::orders::{Order, Text, mix, order};

/// The name of the operator that has the state.
pub const OPERATOR: &str = "profile";

/// A count, then the hashes of the key's last eleven records.
type Profile = [u64; 12];

/// Record `id`, with one of `keys` users. If `is_skewed`, 1% of them get 90% of the records.
#[inline]
pub fn record<C: Text>(id: u64, keys: u64, is_skewed: bool) -> Order<C> {
    let hash = mix(id);
    let among = if is_skewed && !(hash >> 40).is_multiple_of(10) { keys / 100 } else { keys };
    Order { user: (hash >> 1) % among, ..order(id) }
}

/// Keeps each user's profile, and emits its count after each record.
pub fn counts<C: Text>(orders: DataStream<Order<C>>) -> DataStream<u64> {
    orders
        .key_by(|order| order.user)
        .process(|order, state: &mut ValueState<Profile>, context| {
            let profile = state.or_insert_with(|| new_profile(order.user));
            profile[1 + (profile[0] % 11) as usize] = mix(order.id);
            profile[0] += 1;
            context.emit(profile[0]);
            Ok(())
        })
        .name(OPERATOR)
}

/// Its slots are filled from the start, so that no encoding makes it small.
fn new_profile(user: u64) -> Profile {
    std::array::from_fn(|slot| if slot == 0 { 0 } else { mix(user * 12 + slot as u64) })
}
