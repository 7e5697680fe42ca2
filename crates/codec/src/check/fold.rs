//! What a walk through a value tells, and to whom.

use std::fmt::Display;

/// What counts in the number, and how it is mixed in.
pub(crate) trait Fold {
    /// Whether types with a text form are asked for that.
    const HUMAN_READABLE: bool;

    fn mix(hash: u64, part: u64) -> u64;
    fn name(name: &'static str) -> u64;
    fn integer(is_negative: bool, magnitude: u128) -> u64;
    fn float(value: f64) -> u64;
    fn text(bytes: &[u8]) -> u64;
    fn display(value: &(impl Display + ?Sized)) -> u64;

    /// Adds an element or an entry to those before it in a collection of this type.
    fn member(&mut self, collection: &'static str, earlier: Option<u64>, member: u64) -> u64;

    /// Whether the discriminant that a [`Variant`](super::Variant) shows counts.
    fn counts_marks(&self) -> bool {
        true
    }

    /// Whether it wants to hear of each field.
    fn notes_fields(&self) -> bool {
        false
    }

    /// `content` is the field's type and hash, or none if `skip_serializing_if` left it out.
    fn note_field(&mut self, _: Owner, _name: &str, _content: Option<(&'static str, u64)>) {}

    /// Hears of a struct or a struct variant as a whole.
    fn note_struct(&mut self, _: Step) {}

    /// Hears of each value before its contents.
    fn enter<T: ?Sized>(&mut self, _value: &T) {}

    /// The value that was entered last is written as a struct, with named fields or without.
    fn note_fields_follow(&mut self) {}

    /// Hears of each value after its contents.
    fn leave(&mut self) {}
}

/// A step through a struct. The steps of those inside it come in between.
pub(crate) enum Step {
    Start(&'static str),
    Written { name: &'static str, rust_type: &'static str },
    Skipped(&'static str),
    End,
}

/// What a field is in.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub rust_type: &'static str,
    /// What serde calls it. Empty if it is written as a map.
    pub name: &'static str,
}
