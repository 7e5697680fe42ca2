//! A row for each item of a collection.

use chainring_chain::Fallible;

use super::{Added, Expansion};
use crate::data::{Column, Value};

#[derive(Clone)]
pub struct Unnest {
    pub column: usize,
    /// Whether its items are pairs of an element and how often that is repeated.
    pub is_multiset: bool,
    /// Whether a row with no items is kept, with `NULL`s.
    pub is_outer: bool,
    /// Whether an item is a row, whose fields become the columns.
    pub spreads_fields: bool,
    /// Whether the last column is the item's position.
    pub has_position: bool,
    /// How many columns it adds.
    pub width: usize,
}

impl Expansion for Unnest {
    fn expand(&mut self, columns: &[Column], row: usize, added: &mut Added) -> Fallible {
        let (collection, mut position) = (columns[self.column].get(row), 0);
        for item in collection.items() {
            let (item, repeats) = if self.is_multiset {
                (&item.items()[0], item.items()[1].int())
            } else {
                (item, 1)
            };
            for _ in 0..repeats {
                let mut values =
                    if self.spreads_fields { item.items().to_vec() } else { vec![item.clone()] };
                position += 1;
                values.resize(self.width, Value::Null);
                if self.has_position {
                    values[self.width - 1] = position.into();
                }
                added.push(&values);
            }
        }
        if position == 0 && self.is_outer {
            added.push(&vec![Value::Null; self.width]);
        }
        Ok(())
    }
}
