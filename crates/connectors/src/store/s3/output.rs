//! A prefix as the output of a sink.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use chainring_chain::{Fallible, Subtask, notice};
use chainring_checkpoint::{Bucket, Request, S3Url, Upload};

use super::bucket;
use crate::message::Cannot;
use crate::store::local::read_range;
use crate::store::{Fill, Store};

/// A part of up to this size takes one request, which runs beside others.
const ONE_REQUEST: usize = 8 << 20;

/// The most requests and the most bytes on their way.
const IN_FLIGHT: (usize, usize) = (16, 16 << 20);

/// Copies of chunks share a temporary file up to this size. It goes when the last of them does.
const SHARED_FILE_SIZE: u64 = 256 << 20;

pub fn open(url: S3Url, subtask: &Subtask) -> Fallible<Box<dyn Store>> {
    let plain = bucket(&url)?;
    Ok(Box::new(Prefix {
        bucket: plain.abandoned_at(subtask.cancelled.clone()),
        plain,
        path: url.to_path(),
        url,
        in_flight: VecDeque::new(),
        copies: HashMap::new(),
        newest_file: Weak::new(),
        may_list_uploads: true,
    }))
}

struct Prefix {
    bucket: Bucket,
    plain: Bucket,
    url: S3Url,
    path: PathBuf,
    /// With their sizes.
    in_flight: VecDeque<(Request<()>, usize)>,
    /// Where each chunk is on the local disk, since a part is made of many small ranges of them.
    copies: HashMap<String, (Rc<RefCell<File>>, Range<u64>)>,
    newest_file: Weak<RefCell<File>>,
    may_list_uploads: bool,
}

impl Prefix {
    fn send(&mut self, request: Request<()>, bytes: usize) -> Fallible {
        self.in_flight.push_back((request, bytes));
        while self.in_flight.len() > IN_FLIGHT.0
            || self.in_flight.iter().map(|(_, bytes)| bytes).sum::<usize>() > IN_FLIGHT.1
        {
            self.in_flight.pop_front().map(|(request, _)| request.wait()).transpose()?;
        }
        Ok(())
    }

    fn keep_copy(&mut self, name: &str, bytes: &[u8]) -> Fallible {
        let mut keep = || {
            let file = match self.newest_file.upgrade() {
                Some(file) if file.borrow().metadata()?.len() < SHARED_FILE_SIZE => file,
                _ => Rc::new(RefCell::new(tempfile::tempfile()?)),
            };
            let start = file.borrow_mut().seek(SeekFrom::End(0))?;
            file.borrow_mut().write_all(bytes)?;
            self.newest_file = Rc::downgrade(&file);
            self.copies.insert(name.to_owned(), (file, start..start + bytes.len() as u64));
            Ok(())
        };
        keep().cannot("keep a copy of output in", &std::env::temp_dir())
    }
}

impl Store for Prefix {
    fn path(&self) -> &Path {
        &self.path
    }

    fn put(&mut self, name: &str, bytes: Vec<u8>) -> Fallible {
        let size = bytes.len();
        self.send(self.bucket.put(&self.url.join(name)?, bytes.into()), size)
    }

    fn put_chunk(&mut self, name: &str, bytes: Vec<u8>) -> Fallible {
        self.keep_copy(name, &bytes).and_then(|()| self.put(name, bytes))
    }

    fn put_part(&mut self, name: &str, _: &str, fill: Fill) -> Fallible {
        let upload = Upload::new(self.bucket.clone(), self.url.join(name)?);
        let mut part = PartUpload { start: Some(Vec::new()), upload };
        fill(self, &mut part)?;
        match part.start {
            Some(all) => self.put(name, all),
            None => Ok(part.upload.finish().map(drop)?),
        }
    }

    fn abort_part(&mut self, name: &str) {
        let abort = || self.bucket.abort_uploads_of(&self.url.join(name)?);
        if self.may_list_uploads
            && let Err(error) = abort()
        {
            self.may_list_uploads = false;
            notice::warn(format_args!(
                "{error}; an upload that was cut short may be left there, unless the job is allowed \
                 s3:ListBucketMultipartUploads"
            ));
        }
    }

    fn sync(&mut self) -> Fallible {
        Ok(self.in_flight.drain(..).try_for_each(|(request, _)| request.wait())?)
    }

    fn exists(&mut self, name: &str) -> Fallible<bool> {
        Ok(self.bucket.size(&self.url.join(name)?).wait_if_found()?.is_some())
    }

    fn get(&mut self, name: &str) -> Fallible<Option<Vec<u8>>> {
        Ok(self.bucket.get(&self.url.join(name)?).wait_if_found()?.map(|(bytes, _)| bytes.into()))
    }

    fn read(&mut self, name: &str, range: Range<u64>) -> Fallible<Option<Vec<u8>>> {
        if !self.copies.contains_key(name) {
            let url = self.url.join(name)?;
            // With its size, the request is given time enough.
            let Some(size) = self.bucket.size(&url).wait_if_found()? else { return Ok(None) };
            let bytes = self.bucket.get_range(&url, 0..size).wait()?;
            self.keep_copy(name, &bytes)?;
        }
        let (file, place) = &self.copies[name];
        let range = place.start + range.start..place.start + range.end;
        if range.end > place.end {
            return Ok(None);
        }
        read_range(&mut file.borrow_mut(), range).cannot("read output in", &std::env::temp_dir())
    }

    fn list(&mut self, start: &str) -> Fallible<Vec<String>> {
        Ok(self
            .bucket
            .list(&self.url, start)?
            .into_keys()
            .filter(|it| !it[start.len()..].contains('/'))
            .collect())
    }

    fn remove(&mut self, names: &[String]) -> Fallible {
        for name in names {
            self.copies.remove(name);
            self.send(self.bucket.delete(&self.url.join(name)?), 0)?;
        }
        self.sync()
    }

    fn outlast_cancel(&mut self) {
        self.in_flight.clear();
        self.bucket = self.plain.clone();
    }
}

/// It holds a part back until that turns out to need an upload of its own.
struct PartUpload {
    start: Option<Vec<u8>>,
    upload: Upload,
}

impl Write for PartUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(start) = self.start.take_if(|start| start.len() + bytes.len() > ONE_REQUEST) {
            self.upload.append(&start).map_err(io::Error::other)?;
        }
        match &mut self.start {
            Some(start) => start.extend_from_slice(bytes),
            None => self.upload.append(bytes).map_err(io::Error::other)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
