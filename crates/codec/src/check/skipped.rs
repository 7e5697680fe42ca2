//! Finds a struct with a `#[serde(skip)]` field, of which serde says nothing.
//!
//! The compiler packs a struct's fields, so their sizes add up to its own but for padding at the end.
//! If the fields that it shows leave more room than that, it has another. This misses a field that
//! fits into the padding, and structs that lie behind a pointer or in a collection, or that show a
//! field through a function of their own. The decoder makes the same sum, and does see behind pointers.

use std::alloc;
use std::any::type_name;
use std::fmt::Display;
use std::ops::Range;

use serde::Serialize;

use super::fold::{Fold, Step};
use super::walk;
use crate::Error;
use crate::value::Oversized;

/// Fails if `value`, or a struct that lies inside it, plainly has a field that is not written.
#[inline(never)]
pub fn check_nothing_skipped(value: &impl Serialize) -> Result<(), Error> {
    let refusal = |name| Error::new(format_args!("`{name}` has a field that serde skips"));
    find_skipping(value, None)?.map(refusal).map_or(Ok(()), Err)
}

/// Whether a struct has room for another field beside those of so many bytes.
pub(crate) fn has_more_than(field_bytes: usize, rust_type: &str, layout: alloc::Layout) -> bool {
    // The standard library skips nothing that matters, such as a range's mark that it is used up.
    field_bytes.next_multiple_of(layout.align()) < layout.size()
        && !["core::", "alloc::", "std::"].iter().any(|it| rust_type.starts_with(it))
}

/// The name of a struct in `value` with a field that serde skips. `oversized` is what the decoder saw.
pub(super) fn find_skipping(
    value: &impl Serialize,
    oversized: Option<Oversized>,
) -> Result<Option<&'static str>, Error> {
    let mut layouts = Layouts::default();
    walk(value, &mut layouts)?;
    let oversized = oversized.filter(|it| it.has_all_names || !layouts.has_left_out);
    Ok(layouts.found.or(oversized.map(|it| it.rust_type)))
}

#[derive(Default)]
struct Layouts {
    /// The values that are being walked, the outermost first.
    open: Vec<Layout>,
    found: Option<&'static str>,
    /// Whether `skip_serializing_if` has left out any field.
    has_left_out: bool,
}

struct Layout {
    rust_type: &'static str,
    memory: Range<usize>,
    align: usize,
    /// The size of its fields so far. None unless it is a struct that can be judged.
    shown: Option<usize>,
}

impl Fold for Layouts {
    const HUMAN_READABLE: bool = true;

    fn enter<T: ?Sized>(&mut self, value: &T) {
        let start = std::ptr::from_ref(value).addr();
        let memory = start..start + size_of_val(value);
        if let Some(outer) = self.open.last_mut() {
            let is_inside = outer.memory.start <= memory.start && memory.end <= outer.memory.end;
            outer.shown = outer.shown.filter(|_| is_inside).map(|shown| shown + memory.len());
        }
        let (rust_type, align) = (type_name::<T>(), align_of_val(value));
        self.open.push(Layout { rust_type, memory, align, shown: None });
    }

    fn note_fields_follow(&mut self) {
        self.open.last_mut().expect("a value was entered").shown = Some(0);
    }

    fn note_struct(&mut self, step: Step) {
        // `skip_serializing_if` does not say how large the field is.
        if let (Step::Skipped(_), Some(layout)) = (step, self.open.last_mut()) {
            (layout.shown, self.has_left_out) = (None, true);
        }
    }

    fn leave(&mut self) {
        let Layout { rust_type, memory, align, shown } = self.open.pop().expect("it was entered");
        let layout = alloc::Layout::from_size_align(memory.len(), align).expect("it is a value's");
        if shown.is_some_and(|shown| has_more_than(shown, rust_type, layout)) {
            self.found = Some(rust_type);
        }
    }

    fn mix(_: u64, _: u64) -> u64 {
        0
    }

    fn name(_: &'static str) -> u64 {
        0
    }

    fn integer(_: bool, _: u128) -> u64 {
        0
    }

    fn float(_: f64) -> u64 {
        0
    }

    fn text(_: &[u8]) -> u64 {
        0
    }

    fn display(_: &(impl Display + ?Sized)) -> u64 {
        0
    }

    fn member(&mut self, _: &'static str, _: Option<u64>, _: u64) -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde::Deserialize;
    use serde::de::DeserializeOwned;

    use super::*;

    #[derive(Default, Serialize)]
    struct Plain {
        flag: bool,
        text: String,
        small: u16,
        boxed: Box<(u8, u64)>,
        took: Duration,
    }

    #[derive(Default, Serialize)]
    struct Cached {
        text: String,
        #[serde(skip)]
        _parsed: Option<u32>,
    }

    #[derive(Serialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Small { id: u8 },
        Large(Plain),
    }

    #[derive(Default, Serialize)]
    struct Sparse {
        id: u8,
        #[serde(skip_serializing_if = "String::is_empty")]
        note: String,
    }

    #[test]
    fn a_round_trip_sees_one_behind_a_pointer() {
        #[derive(Default, Serialize, Deserialize)]
        struct Renamed {
            #[serde(alias = "old")]
            new: u64,
            #[serde(skip)]
            _cache: u64,
        }
        #[derive(Default, Serialize, Deserialize)]
        struct Pair(
            u64,
            u64,
            #[serde(skip)]
            #[expect(dead_code)]
            u64,
        );
        #[derive(Default, Serialize, Deserialize)]
        struct Whole {
            #[serde(alias = "old")]
            id: u8,
            #[serde(default, skip_serializing_if = "String::is_empty")]
            note: String,
        }
        fn skips<T: Default + Serialize + DeserializeOwned>() -> bool {
            let (value, mut checks) = (vec![T::default()], crate::RoundTrips::default());
            checks.check::<Vec<T>>(&value, &crate::to_vec(&value).unwrap()).unwrap();
            checks.skipping().is_some()
        }
        assert_eq!(
            [skips::<Renamed>(), skips::<Pair>(), skips::<Whole>(), skips::<Duration>()],
            [true, true, false, false]
        );
    }

    #[test]
    fn a_skipped_field_is_found_and_padding_is_none() {
        let tagged = (Tagged::Small { id: 1 }, Tagged::Large(Plain::default()));
        check_nothing_skipped(&(Plain::default(), Sparse::default(), tagged)).unwrap();
        let refusal = check_nothing_skipped(&(1u8, Some(Cached::default()))).unwrap_err();
        assert!(refusal.to_string().contains("Cached` has a field that serde skips"), "{refusal}");
    }
}
