//! The trait through which [`walk`](super::walk()) reports the parts of a value.

use std::fmt::Display;

/// Decides which parts of a value affect its hash, and how they are combined.
pub(crate) trait Fold {
    /// What the serializer answers to `is_human_readable`.
    const HUMAN_READABLE: bool;

    fn mix(hash: u64, part: u64) -> u64;
    fn name(name: &'static str) -> u64;
    fn integer(is_negative: bool, magnitude: u128) -> u64;
    fn float(value: f64) -> u64;
    fn text(bytes: &[u8]) -> u64;
    fn display(value: &(impl Display + ?Sized)) -> u64;

    /// Adds an element or an entry to those before it in a collection of this type.
    fn member(&mut self, collection: &'static str, earlier: Option<u64>, member: u64) -> u64;

    /// Whether to include the discriminant that a [`Variant`](super::Variant) wrapper reports.
    fn counts_discriminants(&self) -> bool {
        true
    }

    /// Whether [`note_field`](Self::note_field) should be called.
    fn notes_fields(&self) -> bool {
        false
    }

    /// `content` is the field's type and hash, or none if `skip_serializing_if` left it out.
    fn note_field(&mut self, _: Owner, _name: &str, _content: Option<(&'static str, u64)>) {}

    /// Called at the start, at each field and at the end of a struct or a struct variant.
    fn note_struct(&mut self, _: Step) {}

    /// Hears of each value before its contents.
    fn enter<T: ?Sized>(&mut self, _value: &T) {}

    /// The value that was entered last is written as a struct, with named fields or without.
    fn note_fields_follow(&mut self) {}

    /// Hears of each value after its contents.
    fn leave(&mut self) {}
}

/// An event in the walk of a struct. The events of nested structs come in between.
pub(crate) enum Step {
    Start(&'static str),
    Written { name: &'static str, rust_type: &'static str },
    Skipped(&'static str),
    End,
}

/// The type that contains a field.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub rust_type: &'static str,
    /// What serde calls it. Empty if it is written as a map.
    pub name: &'static str,
}
