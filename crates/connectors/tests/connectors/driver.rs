//! A small engine for sources.

use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use chainring_chain::{Data, Fallible, Rejected, Subtask};
use chainring_operators::source::{Discovery, Poll, Source, SourceOutput, SourceReader, SplitId};
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// How many files in the folder this process has open.
    #[cfg(target_os = "linux")]
    pub fn open_files(&self) -> usize {
        let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = open.filter_map(|descriptor| descriptor.path().read_link().ok());
        targets.filter(|target| target.starts_with(self.0.path())).count()
    }
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    std::iter::once(0xFEFF).chain(text.encode_utf16()).flat_map(bytes).collect()
}

/// As it comes back from a checkpoint.
pub fn stored<T: Data>(value: &T) -> T {
    rmp_serde::from_slice(&rmp_serde::to_vec_named(value).unwrap()).unwrap()
}

pub fn splits<S: Source>(source: &S, parallelism: usize) -> Fallible<Vec<S::Split>> {
    let mut found = Discovery::new(parallelism);
    source.discover(&mut S::Seen::default(), &mut found)?;
    Ok(found.into_splits())
}

pub fn reader<S: Source>(source: &S) -> S::Reader {
    source.reader(&Subtask::new(0, 1)).unwrap()
}

/// An output whose waker unparks this thread.
pub fn output<T: Data>(room: usize) -> SourceOutput<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    SourceOutput::new(room, Waker::from(Arc::new(Unpark(thread::current()))))
}

#[derive(Debug, PartialEq)]
pub struct Read<T> {
    pub records: Vec<T>,
    pub rejected: Vec<Rejected>,
}

impl<T> Read<T> {
    /// Each as `file:line: reason`, without the file's folder.
    pub fn complaints(&self) -> Vec<String> {
        let complaint = |bad: &Rejected| {
            let origin = bad.origin.as_ref().unwrap().rsplit(['/', '\\']).next().unwrap();
            format!("{origin}: {}", bad.reason)
        };
        self.rejected.iter().map(complaint).collect()
    }
}

/// Reads the splits in turn. With `restoring`, a new reader takes over after every record.
pub fn run<S: Source>(
    source: &S,
    splits: Vec<S::Split>,
    restoring: bool,
) -> Fallible<Read<S::Record>> {
    let mut read = Read { records: Vec::new(), rejected: Vec::new() };
    let mut current = source.reader(&Subtask::new(0, 1))?;
    for (id, mut split) in splits.into_iter().enumerate() {
        loop {
            let mut out = output(if restoring { 1 } else { 1000 });
            let poll = current.poll(SplitId(id), &mut split, &mut out)?;
            let (records, rejected) = out.take();
            read.records.extend(records);
            read.rejected.extend(rejected);
            match poll {
                Poll::Done => break,
                Poll::Pending => thread::park(),
                Poll::Sleep(time) | Poll::Throttled(time) => thread::park_timeout(time),
                _ => {}
            }
            if restoring {
                (current, split) = (reader(source), stored(&split));
                current.restored(&split)?;
            }
        }
    }
    Ok(read)
}

/// Reads everything, and checks that restoring after every record changes nothing.
#[track_caller]
pub fn read<S: Source<Record: PartialEq + std::fmt::Debug>>(source: S) -> Read<S::Record> {
    let straight = run(&source, splits(&source, 1).unwrap(), false).unwrap();
    assert_eq!(straight, run(&source, splits(&source, 1).unwrap(), true).unwrap());
    straight
}

#[track_caller]
pub fn records<S: Source<Record: PartialEq + std::fmt::Debug>>(source: S) -> Vec<S::Record> {
    let read = read(source);
    assert_eq!(read.rejected, []);
    read.records
}

#[track_caller]
pub fn assert_fails<S: Source>(source: S, expected: &str) {
    let result = splits(&source, 1).and_then(|splits| run(&source, splits, false));
    let message = result.err().expect("the source should fail").to_string();
    assert!(message.contains(expected), "{message}");
}
