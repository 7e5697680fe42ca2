//! How a paged sequence is serialized: as an outline for the store, and whole for anyone else.
//!
//! `chainring-codec` defines the outline, so that it can be read without its type.

use std::any::type_name;
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use chainring_codec::PAGED_LIST;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, SerializeSeq};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::body::Body;
use super::leaf::{Leaf, memory_of};
use super::{Fence, Frame, Paged, Pager, is_migrating, may_be_outline};
use crate::memory::{Weight, heap_bytes_of, is_weighing};
use crate::{Data, Fallible};

/// The id, length and fence of each page, and the tail.
type Outline<E, F> = (Vec<(u64, usize, F)>, VecDeque<E>);

/// The memory of a page that is on disk, and of an empty sequence behind a pointer.
const LEAF_BYTES: usize = 208;
const EMPTY_BYTES: usize = 80;

struct Entries<'a, E, F>(&'a VecDeque<E>, PhantomData<F>);

impl<E, F: Fence<E>> Serialize for Entries<'_, E, F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().map(F::view))
    }
}

impl<E: Data, F: Fence<E>> Paged<E, F> {
    /// An empty one, with room for a stored length.
    pub(crate) fn for_about(len: Option<usize>) -> Self {
        Self {
            tail: VecDeque::with_capacity(len.filter(|len| *len <= 256).unwrap_or(0)),
            ..Self::default()
        }
    }

    /// What to serialize if it is being weighed. The pages in memory count by themselves.
    pub(crate) fn weight(&self) -> Option<Weight> {
        if !is_weighing() {
            return None;
        } else if let Some(body) = &self.body
            && Pager::current().is_some_and(|pager| pager.is_adopting())
        {
            body.leaves.iter().for_each(|(_, leaf)| leaf.move_charge());
        }
        let fence = || self.body.as_ref().map_or(0, |body| heap_bytes_of(&body.leaves[0].0));
        let pages = || self.pages() * (LEAF_BYTES + size_of::<F>() + fence());
        Some(Weight(EMPTY_BYTES + pages() + memory_of(&self.tail)))
    }

    /// What to serialize if it has pages and is being written for the store. They are stored first.
    pub(crate) fn outline<S: Serializer>(&self) -> Result<Option<impl Serialize>, S::Error> {
        // Another serializer has come in between, as under `flatten`, and may not take an outline.
        let is_ours = || type_name::<S>().trim_start_matches("&mut ").starts_with("chainring_");
        let Some(body) = self.body.as_ref().filter(|_| Frame::is_open() && is_ours()) else {
            return Ok(None);
        };
        let pager = Pager::current().expect("the store is written with a pager");
        let pages = body.leaves.iter().map(|(fence, leaf)| {
            let id = Frame::add(
                leaf.store::<F>(&pager).map_err(|it| ser::Error::custom(Frame::fail(it)))?,
            );
            Ok((id, leaf.len(), fence))
        });
        Ok(Some((
            pages.collect::<Result<Vec<_>, S::Error>>()?,
            Entries::<E, F>(&self.tail, PhantomData),
        )))
    }

    /// Shows `write` all entries.
    pub(crate) fn try_each<Error: ser::Error>(
        &self,
        mut write: impl FnMut(&E) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for (_, leaf) in self.body.iter().flat_map(|body| &body.leaves) {
            leaf.read().map_err(Error::custom)?.iter().try_for_each(&mut write)?;
        }
        self.tail.iter().try_for_each(write)
    }

    /// It reads no page, unless they may be of another type.
    pub(crate) fn of<Error: de::Error>((pages, tail): Outline<E, F>) -> Result<Self, Error> {
        let (mut body, migrator) = (Body::default(), Pager::current().filter(|_| is_migrating()));
        let find = |id| -> Fallible<_> {
            let page = Frame::page(id).ok_or("it names an unknown page")?;
            migrator.as_ref().map_or(Ok(page.clone()), |pager| Leaf::<E>::migrate::<F>(page, pager))
        };
        body.leaves.reserve_exact(pages.len());
        for (id, len, fence) in pages {
            body.leaves.push_back((fence, Leaf::stored(find(id).map_err(Error::custom)?, len)));
            body.len += len;
        }
        Ok(Self { body: (!body.leaves.is_empty()).then(|| Arc::new(body)), tail, changes: 0 })
    }
}

impl<E: Data, F: Fence<E>> Serialize for Paged<E, F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if let Some(weight) = self.weight() {
            return weight.serialize(out);
        }
        if let Some(outline) = self.outline::<S>()? {
            return out.collect_map([(PAGED_LIST, outline)]);
        }
        let mut sequence = out.serialize_seq(Some(self.len()))?;
        self.try_each(|entry| sequence.serialize_element(&F::view(entry)))?;
        sequence.end()
    }
}

impl<'de, E: Data, F: Fence<E>> Deserialize<'de> for Paged<E, F> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let visitor = PagedVisitor(PhantomData);
        if may_be_outline() {
            input.deserialize_any(visitor)
        } else {
            input.deserialize_seq(visitor)
        }
    }
}

struct PagedVisitor<E, F>(PhantomData<(E, F)>);

impl<'de, E: Data, F: Fence<E>> Visitor<'de> for PagedVisitor<E, F> {
    type Value = Paged<E, F>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut paged = Paged::for_about(entries.size_hint());
        while let Some(entry) = entries.next_element()? {
            paged.push(entry);
        }
        Ok(paged)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        match map.next_key::<String>() {
            Ok(Some(marker)) if marker == PAGED_LIST => Paged::of(map.next_value()?),
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}
