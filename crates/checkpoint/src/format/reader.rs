//! A complete snapshot, to read from.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use chainring_store::{
    DataFile, Descriptor, KeyedBlock, KeyedState, Page, PageWriter, Source, Spill,
};

use super::keyed::StoredKeys;
use super::layout::{FORMAT_VERSION, RecordHead, RecordKind};
use super::parallel::in_parallel;
use super::records::{Record, RecordReader, RecordWriter, read_metadata, read_version};
use super::{HeldFiles, Metadata, SharedFiles, writer_of};
use crate::{Draft, Error};

/// A complete snapshot whose metadata is read and checked. Its state is checked as it is read.
///
/// It holds its files open, so one on disk stays readable after the checkpoint is discarded.
#[derive(Clone)]
pub struct Snapshot {
    source: Arc<dyn Source>,
    location: Location,
    metadata: Arc<Metadata>,
    metadata_offset: u64,
    shared: Option<Arc<dyn SharedFiles>>,
    /// The files of keyed state that have been opened, or were at hand when it was written.
    files: Arc<Mutex<HeldFiles>>,
}

/// What a record holds.
pub(crate) enum Part {
    Keyed(KeyedState),
    Block(KeyedBlock),
    Item(Vec<u8>),
    Broadcast(Vec<u8>),
    Enumerator(Vec<u8>),
    InFlight(Vec<u8>),
}

/// Where a snapshot is stored, for error messages.
#[derive(Debug, Clone, Default)]
pub(crate) struct Location {
    /// `None` in memory.
    pub file: Option<PathBuf>,
    /// What the user can do if it is damaged.
    pub advice: Option<String>,
}

impl Location {
    fn name(&self) -> PathBuf {
        self.file.clone().unwrap_or_else(|| "(snapshot in memory)".into())
    }

    pub fn damaged(&self, reason: impl Display) -> Error {
        Error::Damaged {
            file: self.name(),
            reason: reason.to_string(),
            advice: self.advice.clone(),
        }
    }

    /// Adds the advice to a report of damage.
    fn advised(&self, mut error: Error) -> Error {
        if let Error::Damaged { advice: advice @ None, .. } = &mut error {
            advice.clone_from(&self.advice);
        }
        error
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T, Error> {
        result.map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => self.damaged(cause),
            io::ErrorKind::UnexpectedEof => self.damaged("it is cut short"),
            _ => Error::io("read", &self.name())(cause),
        })
    }
}

impl Snapshot {
    /// Reads the metadata of a snapshot file of `len` bytes.
    pub(crate) fn read(
        source: Arc<dyn Source>,
        len: u64,
        location: Location,
        shared: Option<Arc<dyn SharedFiles>>,
    ) -> Result<Self, Error> {
        match location.checked(read_version(&*source, len))? {
            ..=FORMAT_VERSION => {}
            version => return Err(Error::NewerFormat { file: location.name(), version }),
        }
        let (metadata, metadata_offset) = location.checked(read_metadata(&*source, len))?;
        let (metadata, files) = (metadata.into(), Arc::default());
        Ok(Self { source, location, metadata, metadata_offset, shared, files })
    }

    /// The same, which reads `files` in place of its own copies of them.
    pub(crate) fn holding(self, files: HeldFiles) -> Self {
        Self { files: Arc::new(files.into()), ..self }
    }

    /// Its header and its list of operators.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Its folder, unless it is in memory.
    pub fn folder(&self) -> Option<&Path> {
        self.location.file.as_deref()?.parent()
    }

    /// Reads all of it and checks every checksum.
    pub fn verify(&self) -> Result<(), Error> {
        self.records(|_| Ok(()))?;
        let files = self.in_stored_order(&self.open_files(None)?);
        let checked = in_parallel(&files, |file| file.copy(|_| Ok(())));
        checked.map_err(|error| self.location.advised(error))
    }

    /// Its files of keyed state. With a `spill`, those that are remote are copied there.
    pub(crate) fn open_files(&self, spill: Option<&Arc<Spill>>) -> Result<HeldFiles, Error> {
        // Each file is added whole, so a lock that a panic has poisoned is safe to use.
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        self.add_files(&mut files, spill).map_err(|error| self.location.advised(error))?;
        Ok(files.clone())
    }

    fn add_files(&self, files: &mut HeldFiles, spill: Option<&Arc<Spill>>) -> Result<(), Error> {
        let mut by_place = BTreeMap::<_, Vec<_>>::new();
        for stored in self.metadata.files.iter().filter(|it| !files.contains_key(&it.file.id)) {
            by_place.entry(stored.shared.as_deref()).or_default().push(stored);
        }
        for (name, stored) in by_place {
            let end = stored.iter().map(|it| it.offset.saturating_add(it.file.bytes)).max();
            let source = match (name, &self.shared) {
                (None, _) => self.source.clone(),
                (Some(name), Some(shared)) if writer_of(name).is_some() => {
                    shared.open(name, end.unwrap_or(0))?
                }
                (Some(name), _) => {
                    return Err(self.location.damaged(format_args!("it has no file {name:?}")));
                }
            };
            let open = stored.iter().map(|it| DataFile::stored(it.file, source.clone(), it.offset));
            files.extend(open.map(|file| (file.id(), file)));
        }
        let Some(spill) = spill else { return Ok(()) };
        let stored = self.in_stored_order(files);
        // Each is kept as it arrives, so that a restore which fails does not lose what it has.
        let files = Mutex::new(files);
        in_parallel(&stored, |file| {
            let local = file.clone().localised(spill)?;
            files.lock().unwrap_or_else(PoisonError::into_inner).insert(local.id(), local);
            Ok(())
        })
    }

    /// Neighbours can then be read by one request.
    fn in_stored_order(&self, files: &HeldFiles) -> Vec<Arc<DataFile>> {
        let mut stored = Vec::from_iter(&self.metadata.files);
        stored.sort_by_key(|it| (&it.shared, it.offset));
        stored.iter().map(|it| files[&it.file.id].clone()).collect()
    }

    /// Hands over each record of the operators that are `wanted`, in the order written, with its
    /// stored operator's index and subtask. Keyed state comes as handles: with a `spill`, to local files.
    pub(crate) fn scan(
        &self,
        wanted: impl Fn(usize) -> bool,
        spill: Option<&Arc<Spill>>,
        mut visit: impl FnMut(usize, u32, Part) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let files = self.open_files(spill)?;
        let whole = Descriptor { id: 0, bytes: self.metadata_offset, checksum: 0 };
        let whole = DataFile::stored(whole, self.source.clone(), 0);
        let copies = spill.filter(|_| self.source.is_remote()).cloned().map(PageWriter::new);
        let part = |Record { head, offset, payload }: Record| {
            let RecordHead { group, watermark, keys, fingerprint, .. } = head;
            Ok::<_, Error>(match head.kind {
                RecordKind::Keyed => Part::Keyed(self.keyed(&head, &payload, &files)?),
                RecordKind::Block => {
                    let entries = match &copies {
                        Some(copies) => copies.write(&payload, Vec::new())?,
                        None => Page::at(whole.clone(), offset, &payload, Vec::new())?,
                    };
                    Part::Block(KeyedBlock { group, watermark, keys, fingerprint, entries })
                }
                RecordKind::Item => Part::Item(payload),
                RecordKind::Broadcast => Part::Broadcast(payload),
                RecordKind::Enumerator => Part::Enumerator(payload),
                RecordKind::InFlight => Part::InFlight(payload),
                RecordKind::File => unreachable!("files are not handed over as records"),
            })
        };
        let scanned = self.records(|record| match record.head {
            RecordHead { operator, subtask, .. } if wanted(operator as usize) => {
                visit(operator as usize, subtask, part(record)?)
            }
            _ => Ok(()),
        });
        scanned.map_err(|error| self.location.advised(error))
    }

    fn keyed(
        &self,
        head: &RecordHead,
        payload: &[u8],
        files: &HeldFiles,
    ) -> Result<KeyedState, Error> {
        let stored: StoredKeys =
            chainring_codec::from_slice(payload).map_err(|it| self.location.damaged(it))?;
        let key_groups = self.metadata.operators[head.operator as usize].key_groups;
        if stored.keys.len() > (key_groups - head.group) as usize {
            return Err(self.location.damaged("it has more key groups than its operator"));
        }
        let unknown = || self.location.damaged("it names a file that it does not list");
        stored.open((head.group, head.watermark), files, unknown)
    }

    /// Gives `visit` each record that is not a file.
    fn records(&self, mut visit: impl FnMut(Record) -> Result<(), Error>) -> Result<(), Error> {
        let mut reader = RecordReader::new(&*self.source, self.metadata_offset);
        while let Some(record) = self.location.checked(reader.next())? {
            match self.metadata.operators.get(record.head.operator as usize) {
                _ if record.head.kind == RecordKind::File => {}
                Some(operator) if operator.has_place_for(&record.head) => visit(record)?,
                _ => {
                    return Err(self
                        .location
                        .damaged("a record belongs to no subtask or key group"));
                }
            }
        }
        Ok(())
    }

    /// Copies it as one file that refers to nothing outside. The copy has the same identity.
    pub(crate) fn copy_into(
        &self,
        mut draft: Box<dyn Draft>,
        abandoned: &Arc<AtomicBool>,
    ) -> Result<Snapshot, Error> {
        draft.abandon_at(abandoned.clone());
        let mut out = RecordWriter::new(draft)?;
        self.records(|record| out.record(record.head, &record.payload))?;
        let files = self.open_files(None)?;
        let copies = files.values().map(|file| out.file(file, abandoned));
        let metadata =
            Metadata { files: copies.collect::<Result<_, _>>()?, ..self.metadata().clone() };
        out.publish(&metadata, HeldFiles::new())
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot {} at {:?}", self.metadata.header.id, self.location.name())
    }
}
