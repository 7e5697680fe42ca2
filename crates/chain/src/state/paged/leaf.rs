//! One page of entries, as values, as stored bytes, or both.

use std::any::TypeId;
use std::borrow::Cow;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use chainring_codec::{self as codec, RoundTrips};
use chainring_store::Page;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};

use super::pager::Charge;
use super::{Fence, Frame, Pager};
use crate::memory::heap_bytes_of;
use crate::state::checks::needs_no_check;
use crate::state::{Loader, Unfit, does_not_load};
use crate::{Data, Fallible, Permanent, raise};

/// It never changes while it is shared, so whichever clone stores it does so for all.
pub(super) struct Leaf<E> {
    len: usize,
    /// At least one of the two is set.
    resident: OnceLock<Resident<E>>,
    page: OnceLock<Page>,
}

struct Resident<E> {
    entries: VecDeque<E>,
    charge: Mutex<Charge>,
    /// How many more changes pass before the entries are weighed again.
    unweighed: usize,
}

impl<E: Data> Resident<E> {
    fn new(entries: VecDeque<E>) -> Self {
        let mut resident = Self { entries, charge: Charge::to_current().into(), unweighed: 0 };
        resident.weigh();
        resident
    }

    fn weigh(&mut self) {
        self.charge.get_mut().set(memory_of(&self.entries));
        self.unweighed = self.entries.len() / 8;
    }
}

/// About the heap of some entries, judging by a few.
pub(super) fn memory_of<E: Data>(entries: &VecDeque<E>) -> usize {
    let samples = entries.iter().step_by(entries.len().div_ceil(8).max(1));
    let heap = samples.clone().map(heap_bytes_of).sum::<usize>() / samples.len().max(1);
    entries.capacity() * size_of::<E>() + entries.len() * heap
}

impl<E> Leaf<E> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_resident(&self) -> bool {
        self.resident.get().is_some()
    }

    pub fn move_charge(&self) {
        self.resident.get().inspect(|resident| resident.charge.lock().move_to_current());
    }

    fn forget_page(&mut self) {
        if let Some(page) = self.page.take().filter(Page::is_last_handle) {
            Pager::current().inspect(|pager| pager.note_dropped(page.bytes()));
        }
    }
}

impl<E> Drop for Leaf<E> {
    fn drop(&mut self) {
        self.forget_page();
    }
}

impl<E: Data> Leaf<E> {
    pub fn of(entries: VecDeque<E>) -> Arc<Self> {
        let len = entries.len();
        Arc::new(Self { len, resident: Resident::new(entries).into(), page: OnceLock::new() })
    }

    pub fn stored(page: Page, len: usize) -> Arc<Self> {
        Arc::new(Self { len, resident: OnceLock::new(), page: page.into() })
    }

    /// Its entries. If they come from disk they stay in memory, unless that is short.
    #[inline]
    pub fn read(&self) -> Fallible<Cow<'_, VecDeque<E>>> {
        if let Some(resident) = self.resident.get() {
            return Ok(Cow::Borrowed(&resident.entries));
        }
        let entries = self.load()?;
        Ok(match Pager::current().is_some_and(|pager| !pager.is_short()) {
            true => Cow::Borrowed(&self.resident.get_or_init(|| Resident::new(entries)).entries),
            false => Cow::Owned(entries),
        })
    }

    #[cold]
    fn load(&self) -> Fallible<VecDeque<E>> {
        let page = self.page.get().expect("a page that is not in memory is stored");
        let (bytes, _frame) = (page.read()?, Frame::reading(page.children().to_vec(), false));
        codec::from_slice(&bytes).map_err(does_not_load)
    }

    pub fn into_entries(mut self: Arc<Self>) -> VecDeque<E> {
        if let Some(resident) = Arc::get_mut(&mut self).and_then(|it| it.resident.take()) {
            return resident.entries;
        }
        match self.resident.get() {
            Some(resident) => resident.entries.clone(),
            None => self.load().unwrap_or_else(|error| raise(Permanent::new(error))),
        }
    }

    pub fn change<R>(this: &mut Arc<Self>, change: impl FnOnce(&mut VecDeque<E>) -> R) -> R {
        this.page.get().inspect(|page| page.note_replaced());
        if Arc::strong_count(this) > 1 || !this.is_resident() {
            *this = Self::of(this.clone().into_entries());
        }
        let leaf = Arc::get_mut(this).expect("it is not shared");
        leaf.forget_page();
        let resident = leaf.resident.get_mut().expect("it is in memory");
        let capacity = resident.entries.capacity();
        if capacity == leaf.len {
            // Doubling would leave a third of all pages' memory unused.
            resident.entries.reserve_exact(leaf.len / 8 + 1);
        }
        let result = change(&mut resident.entries);
        match resident.unweighed.checked_sub(1).filter(|_| resident.entries.capacity() == capacity)
        {
            Some(left) => resident.unweighed = left,
            None => resident.weigh(),
        }
        leaf.len = resident.entries.len();
        result
    }

    /// Leaves only the stored form, unless the entries would not come back as they are.
    pub fn release<F: Fence<E>>(this: &mut Arc<Self>, pager: &Pager) {
        let stored =
            this.store::<F>(pager).and_then(|page| pager.refuse_skipping_in_pages().map(|()| page));
        match stored.map_err(|error| error.downcast::<Unfit>()) {
            Ok(page) => *this = Self::stored(page, this.len),
            Err(Ok(unfit)) => pager.pin(&unfit),
            Err(Err(error)) => raise(Permanent::new(error)),
        }
    }

    /// Its stored form, which is written if there is none.
    pub fn store<F: Fence<E>>(&self, pager: &Pager) -> Fallible<Page> {
        if let Some(page) = self.page.get() {
            return Ok(page.clone());
        }
        let (bytes, children) = encode::<E, F>(&*self.read()?, pager)?;
        let page = pager.writer().write(&bytes, children)?;
        Ok(self.page.get_or_init(|| page).clone())
    }

    /// The page as today's type writes it: the same, if that would change nothing.
    pub fn migrate<F: Fence<E>>(page: Page, pager: &Pager) -> Fallible<Page> {
        let (stored, mut loader) = (page.read()?, Loader::default());
        let frame = Frame::reading(page.children().to_vec(), true);
        let entries: VecDeque<E> = loader.next(&mut &stored[..])?;
        drop(frame);
        pager.note_migrated(loader);
        let (bytes, children) = encode::<E, F>(&entries, pager)?;
        Ok(if bytes == stored { page } else { pager.writer().write(&bytes, children)? })
    }
}

/// What an entry is read back as, to check it.
#[derive(Deserialize)]
#[serde(transparent, bound = "E: Data")]
struct Copy<E, F>(E, #[serde(skip)] PhantomData<F>);

impl<E: Data, F: Fence<E>> Serialize for Copy<E, F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        F::view(&self.0).serialize(out)
    }
}

/// The bytes of a page, and the pages that they name.
fn encode<E: Data, F: Fence<E>>(
    entries: &VecDeque<E>,
    pager: &Pager,
) -> Fallible<(Vec<u8>, Vec<Page>)> {
    let (frame, mut bytes) = (Frame::writing(), codec::array_header(entries.len()));
    let mut add = |entry: &E, checks: Option<&mut RoundTrips>| {
        let (view, start) = (F::view(entry), bytes.len());
        codec::encode(&view, &mut bytes)?;
        checks
            .map(|checks| checks.check::<Copy<E, F>>(&view, &bytes[start..]))
            .transpose()
            .map(drop)
    };
    let added = match needs_no_check::<E>() {
        true => entries.iter().try_for_each(|entry| add(entry, None)),
        false => pager.with_checks(TypeId::of::<E>(), |checks| {
            entries.iter().try_for_each(|entry| add(entry, Some(checks)))
        }),
    };
    added.map_err(|fault| frame.failure_or::<E>(fault))?;
    Ok((bytes, frame.take_pages()))
}
