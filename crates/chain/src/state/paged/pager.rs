//! What large values know of the operator whose code is running on their thread.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use chainring_codec::RoundTrips;
use chainring_store::{Page, PageWriter};
use parking_lot::Mutex;

use crate::memory::Budget;
use crate::state::{Loader, Unfit};
use crate::{BoxError, Fallible, notice};

thread_local! {
    static PAGER: RefCell<Option<Arc<Pager>>> = const { RefCell::new(None) };
    static FRAME: RefCell<Option<Contents>> = const { RefCell::new(None) };
}

/// The pages of one subtask of one operator.
pub(crate) struct Pager {
    operator: String,
    writer: Arc<PageWriter>,
    spills_skipped_fields: bool,
    /// The bytes of the pages in memory, and how many they may be.
    resident: AtomicUsize,
    limit: AtomicUsize,
    /// The stored bytes of pages that their values have let go of.
    dropped: AtomicU64,
    is_pinned: AtomicBool,
    is_adopting: AtomicBool,
    /// By type of entry.
    checks: Mutex<HashMap<TypeId, RoundTrips>>,
    /// What the pages of a changed type have shown.
    migrated: Mutex<Loader>,
}

/// Makes a pager that of its thread, until it is dropped.
#[must_use]
pub struct Paging(Option<Arc<Pager>>);

impl Drop for Paging {
    fn drop(&mut self) {
        PAGER.set(self.0.take());
    }
}

impl Pager {
    pub fn new(operator: &str, budget: &Budget) -> Arc<Self> {
        Arc::new(Self {
            operator: notice::printable(operator).to_string(),
            writer: PageWriter::new(budget.spill().clone()),
            spills_skipped_fields: budget.spills_skipped_fields(),
            resident: 0.into(),
            limit: 0.into(),
            dropped: 0.into(),
            is_pinned: false.into(),
            is_adopting: false.into(),
            checks: Mutex::default(),
            migrated: Mutex::default(),
        })
    }

    pub fn enter(self: &Arc<Self>) -> Paging {
        Paging(PAGER.replace(Some(self.clone())))
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        PAGER.try_with(|pager| pager.borrow().clone()).ok().flatten()
    }

    pub fn writer(&self) -> &Arc<PageWriter> {
        &self.writer
    }

    pub fn resident_bytes(&self) -> usize {
        self.resident.load(Relaxed)
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    pub(super) fn is_short(&self) -> bool {
        self.resident_bytes() > self.limit.load(Relaxed) && !self.is_pinned()
    }

    pub fn dropped_bytes(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub fn set_dropped_bytes(&self, bytes: u64) {
        self.dropped.store(bytes, Relaxed);
    }

    pub fn note_dropped(&self, bytes: u64) {
        self.dropped.fetch_add(bytes, Relaxed);
    }

    /// Whether the operator's state has been found not to come back from disk as it is.
    pub fn is_pinned(&self) -> bool {
        self.is_pinned.load(Relaxed)
    }

    /// Keeps the operator's state in memory from now on, since spilling it would change results.
    pub fn pin(&self, why: &dyn Display) {
        if !self.is_pinned.swap(true, Relaxed) {
            let operator = &self.operator;
            notice::warn(format_args!(
                "`{operator}` cannot spill, and will outgrow chainring.memory.budget: {why}"
            ));
        }
    }

    /// Fails with [`Unfit`] if the checks of rows, or those of pages, have met a field that serde skips.
    /// A restore may reset that, but a job that runs undisturbed must not.
    pub fn refuse_skipping(&self, of_rows: &RoundTrips) -> Fallible {
        self.refuse_skipping_in(of_rows).and(self.refuse_skipping_in_pages())
    }

    fn refuse_skipping_in(&self, checks: &RoundTrips) -> Fallible {
        let Some(name) = checks.skipping().filter(|_| !self.spills_skipped_fields) else {
            return Ok(());
        };
        let setting = chainring_plan::keys::SPILL_SKIPPED_FIELDS.name;
        let why = format!(
            "`{name}` has a field that serde skips. If that may get its default at any time, set {setting}=true"
        );
        Err(Unfit::because(why).into())
    }

    pub(super) fn refuse_skipping_in_pages(&self) -> Fallible {
        self.checks.lock().values().try_for_each(|checks| self.refuse_skipping_in(checks))
    }

    /// While this is set, weighing a value moves the charges of its pages here.
    pub fn set_adopting(&self, is_adopting: bool) {
        self.is_adopting.store(is_adopting, Relaxed);
    }

    pub(super) fn is_adopting(&self) -> bool {
        self.is_adopting.load(Relaxed)
    }

    /// No lock is held meanwhile, as entries can hold pages of their own.
    pub(super) fn with_checks<R>(
        &self,
        entry: TypeId,
        check: impl FnOnce(&mut RoundTrips) -> R,
    ) -> R {
        let mut checks = self.checks.lock().entry(entry).or_default().clone();
        let result = check(&mut checks);
        self.checks.lock().entry(entry).or_default().continue_from(checks);
        result
    }

    pub(super) fn note_migrated(&self, loader: Loader) {
        self.migrated.lock().absorb(loader);
    }

    pub fn take_migrated(&self) -> Loader {
        std::mem::take(&mut self.migrated.lock())
    }
}

/// The memory of one page, which counts for the operator that brought it there.
pub(super) struct Charge {
    pager: Option<Arc<Pager>>,
    bytes: usize,
}

impl Charge {
    pub fn to_current() -> Self {
        Self { pager: Pager::current(), bytes: 0 }
    }

    /// Has it count for the operator at hand from now on.
    pub fn move_to_current(&mut self) {
        let mut moved = Self::to_current();
        moved.set(self.bytes);
        *self = moved;
    }

    pub fn set(&mut self, bytes: usize) {
        let more = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.pager.as_ref().map(|pager| pager.resident.fetch_add(more, Relaxed));
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// While it lasts, values on its thread are serialized for the store or deserialized from it. It
/// has the pages that their bytes name.
#[must_use]
pub(crate) struct Frame(Option<Contents>);

#[derive(Default)]
struct Contents {
    pages: Vec<Page>,
    by_id: HashMap<u64, usize, foldhash::fast::FixedState>,
    is_writing: bool,
    is_migrating: bool,
    /// Why a page could not be stored. Serde would pass on only the text.
    failure: Option<BoxError>,
}

impl Drop for Frame {
    fn drop(&mut self) {
        FRAME.set(self.0.take());
    }
}

impl Frame {
    pub fn writing() -> Self {
        Self(FRAME.replace(Some(Contents { is_writing: true, ..Contents::default() })))
    }

    /// If it `is_migrating`, the pages may have been written by another type.
    pub fn reading(pages: Vec<Page>, is_migrating: bool) -> Self {
        let by_id = pages.iter().map(Page::id).zip(0..).collect();
        Self(FRAME.replace(Some(Contents { pages, by_id, is_migrating, ..Contents::default() })))
    }

    fn with<R: Default>(work: impl FnOnce(&mut Contents) -> R) -> R {
        FRAME.with_borrow_mut(|contents| contents.as_mut().map(work).unwrap_or_default())
    }

    /// The pages that have been named since the last call.
    #[inline]
    pub fn take_pages(&self) -> Vec<Page> {
        Self::with(|it| {
            if !it.pages.is_empty() {
                it.by_id = HashMap::default();
            }
            std::mem::take(&mut it.pages)
        })
    }

    /// Why a `T` could not be stored, given what serde says.
    #[cold]
    pub fn failure_or<T>(&self, fault: impl Display) -> BoxError {
        Self::with(|it| it.failure.take()).unwrap_or_else(|| Unfit::new::<T>(fault).into())
    }

    pub(super) fn is_open() -> bool {
        Self::with(|_| true)
    }

    /// Whether a value that is built now is a copy, for a check of the value that is being written.
    pub(super) fn is_writing() -> bool {
        Self::with(|it| it.is_writing)
    }

    /// Gives the page's id.
    pub(super) fn add(page: Page) -> u64 {
        let id = page.id();
        Self::with(|Contents { pages, by_id, .. }| {
            by_id.entry(id).or_insert_with(|| {
                pages.push(page);
                pages.len() - 1
            });
        });
        id
    }

    pub(super) fn page(id: u64) -> Option<Page> {
        Self::with(|it| Some(it.pages[*it.by_id.get(&id)?].clone()))
    }

    /// Gives the failure's text.
    pub(super) fn fail(failure: BoxError) -> String {
        let text = failure.to_string();
        Self::with(|it| it.failure = Some(failure));
        text
    }
}

/// Whether the value that is being deserialized has pages.
pub(crate) fn may_be_outline() -> bool {
    Frame::with(|it| !it.pages.is_empty())
}

/// Whether it may have been written by another type.
pub(crate) fn is_migrating() -> bool {
    Frame::with(|it| it.is_migrating)
}
