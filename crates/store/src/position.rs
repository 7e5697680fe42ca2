//! The order of keys on disk.

use std::ops::{Range, RangeInclusive};

use chainring_codec::key_group;

/// A range of [positions](position).
pub type Positions = RangeInclusive<u64>;

/// Where the key with this hash lies.
///
/// The bits that choose the key group come first. So a range of groups is a range of positions, and
/// a rescale divides files without reading them.
#[inline]
pub fn position(hash: u64) -> u64 {
    hash.rotate_left(8)
}

/// The key group of a position, of so many in all.
#[inline]
pub fn group_at(position: u64, key_groups: u32) -> u32 {
    key_group(position.rotate_right(8), key_groups)
}

/// The positions of one or more `groups`, of so many in all.
pub fn positions_of(groups: &Range<u32>, key_groups: u32) -> Positions {
    let first = |group: u32| (u128::from(group) << 32).div_ceil(key_groups.into()) << 32;
    first(groups.start) as u64..=(first(groups.end) - 1) as u64
}

/// The positions in both. It may be empty.
pub(crate) fn overlap(a: &Positions, b: &Positions) -> Positions {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_groups_divide_the_positions_without_a_gap() {
        for count in [1, 3, 128, 1000, 32_768] {
            let mut next = 0;
            for group in 0..count {
                let (first, last) = positions_of(&(group..group + 1), count).into_inner();
                assert_eq!(
                    (first, group_at(first, count), group_at(last, count)),
                    (next, group, group)
                );
                next = last.wrapping_add(1);
            }
            assert_eq!(next, 0);
        }
    }
}
