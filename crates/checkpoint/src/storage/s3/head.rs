//! The job file, which decides who owns a prefix and which checkpoints are complete.
//!
//! A swap whose answer is lost may have happened, or may happen later. But it is conditional on the
//! version that it was made from, and no two versions are alike. So once any later swap has
//! happened, it has either come before that or never will.

use std::io;

use serde::{Deserialize, Serialize};

use super::S3Url;
use super::bucket::{Bucket, Version};
use super::layout::{self, Name};
use super::open::read_checkpoint;
use crate::Error;
use crate::storage::ID_RESERVE;
use crate::storage::job_file::{JOB_FILE, is_job_id};

/// How many races for the job file a process may lose in a row.
const RACES: usize = 100;

/// The job file. These names are stored.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub job_id: String,
    /// No id above this one has been given out.
    pub ids_reserved: u64,
    /// A random token of the process that may write. It is empty in a file that was copied from a
    /// disk, which has only the fields above.
    #[serde(default)]
    pub owner: String,
    /// Counts the swaps.
    #[serde(default)]
    revision: u64,
    /// The complete checkpoints, oldest first.
    #[serde(default)]
    pub checkpoints: Vec<u64>,
}

impl Head {
    pub fn read(bucket: &Bucket, prefix: &S3Url) -> Result<Option<(Self, Version)>, Error> {
        let url = prefix.child(JOB_FILE);
        let Some((json, version)) = bucket.get(&url).wait_if_found()? else { return Ok(None) };
        let reason = match serde_json::from_slice::<Self>(&json) {
            Ok(head) if !is_job_id(&head.job_id) => {
                "the job id is not made of letters and digits".to_owned()
            }
            Ok(head) if !head.checkpoints.is_sorted() => "its checkpoints are out of order".into(),
            Ok(head) => return Ok(Some((head, version.ok_or_else(no_conditional_writes)?))),
            Err(cause) => cause.to_string(),
        };
        let advice = "If you delete it, it is made again from the newest checkpoint.".to_owned();
        Err(Error::Damaged { file: url.to_path(), reason, advice: Some(advice) })
    }

    /// The complete checkpoints under a prefix, oldest first. None if no job has used it.
    pub fn checkpoints_under(bucket: &Bucket, prefix: &S3Url) -> Result<Option<Vec<u64>>, Error> {
        match Self::read(bucket, prefix)? {
            Some((head, _)) if !head.owner.is_empty() => Ok(Some(head.checkpoints)),
            copied => {
                let found = layout::manifests_in(&bucket.list(prefix, "chk-")?);
                Ok((copied.is_some() || !found.is_empty()).then_some(found))
            }
        }
    }

    /// For a prefix that has no owner yet. Checkpoints that were copied there count as complete.
    fn adopt(bucket: &Bucket, prefix: &S3Url, copied: Option<Self>) -> Result<Self, Error> {
        let listing = layout::list(bucket, prefix)?;
        let checkpoints = layout::manifests_in(&listing);
        let seen = listing.keys().filter_map(|name| Some(Name::parse(name)?.writer)).max();
        // Whoever wrote them may have used the ids that follow.
        let seen = seen.map_or(0, |id| id.saturating_add(ID_RESERVE));
        let (job_id, ids_reserved) = match (copied, checkpoints.last()) {
            (Some(copied), _) => (Some(copied.job_id), copied.ids_reserved.max(seen)),
            (None, Some(&newest)) => {
                let newest = read_checkpoint(bucket, prefix, newest, None)?;
                (Some(newest.metadata().header.job_id.clone()), seen)
            }
            (None, None) => (None, seen),
        };
        let job_id = job_id.filter(|id| is_job_id(id)).unwrap_or_else(crate::random_id);
        Ok(Self { job_id, ids_reserved, owner: String::new(), revision: 0, checkpoints })
    }

    fn put_if(
        &self,
        bucket: &Bucket,
        prefix: &S3Url,
        expected: Option<&str>,
    ) -> Result<Option<Version>, Error> {
        let json = serde_json::to_vec(self).expect("it has only strings and numbers");
        bucket.put_if(&prefix.child(JOB_FILE), json.into(), expected)
    }
}

/// The job file, as its owner knows it.
pub struct Ownership {
    prefix: S3Url,
    head: Head,
    version: Version,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// No swap of ours can have changed the file since `head`.
    Settled,
    /// A swap has had no answer.
    InDoubt,
    Fenced,
}

impl Ownership {
    /// Makes this process the owner, and reserves ids for it. It also gives the highest id that an
    /// earlier owner can have used. None if the file has a version that it may not be taken from.
    pub fn take(
        bucket: &Bucket,
        prefix: &S3Url,
        may_take: impl Fn(&Option<Version>) -> bool,
    ) -> Result<Option<(Self, u64)>, Error> {
        let (owner, mut used) = (crate::random_id(), 0);
        for _ in 0..RACES {
            let (before, version) = match Head::read(bucket, prefix)? {
                // The last round's swap has happened after all.
                Some((head, version)) if head.owner == owner => {
                    return Ok(Some((Self::checked(bucket, prefix, head, version)?, used)));
                }
                Some((head, version)) if !head.owner.is_empty() => (head, Some(version)),
                unowned => {
                    let (copied, version) = unowned.unzip();
                    (Head::adopt(bucket, prefix, copied)?, version)
                }
            };
            if !may_take(&version) {
                return Ok(None);
            }
            used = before.ids_reserved.max(before.checkpoints.last().copied().unwrap_or(0));
            let head = Head {
                owner: owner.clone(),
                revision: before.revision.wrapping_add(1),
                ids_reserved: used.saturating_add(ID_RESERVE),
                ..before
            };
            if let Some(version) = head.put_if(bucket, prefix, version.as_deref())? {
                return Ok(Some((Self::checked(bucket, prefix, head, version)?, used)));
            }
        }
        Err(always_refused(prefix))
    }

    /// Sends two writes that the server must refuse, or nothing would fence.
    fn checked(
        bucket: &Bucket,
        prefix: &S3Url,
        head: Head,
        version: Version,
    ) -> Result<Self, Error> {
        for unmet in [None, Some("\"00000000000000000000000000000000\"")] {
            if head.put_if(bucket, prefix, unmet)?.is_some() {
                return Err(no_conditional_writes());
            }
        }
        Ok(Self { prefix: prefix.clone(), head, version, standing: Standing::Settled })
    }

    /// What the file is known to have held. Only later swaps, or later owners, can have changed it.
    pub fn head(&self) -> Result<&Head, Error> {
        match self.standing {
            Standing::Fenced => Err(Error::Fenced(self.prefix.to_path())),
            _ => Ok(&self.head),
        }
    }

    /// Replaces the file with what `change` makes of it. After an error, that may still happen.
    pub fn swap(&mut self, bucket: &Bucket, change: impl Fn(&mut Head)) -> Result<(), Error> {
        for _ in 0..RACES {
            let mut next = self.head()?.clone();
            change(&mut next);
            next.revision = next.revision.wrapping_add(1);
            self.standing = Standing::InDoubt;
            match next.put_if(bucket, &self.prefix, Some(&self.version))? {
                Some(version) => (self.head, self.version) = (next.clone(), version),
                // What got there first is another owner, this swap itself, or an earlier one of ours.
                None => self.refresh(bucket)?,
            }
            if self.head == next {
                self.standing = Standing::Settled;
                return Ok(());
            }
        }
        Err(always_refused(&self.prefix))
    }

    /// What the file holds now, with no swap of ours still to land. It fails if we are fenced.
    pub fn settle(&mut self, bucket: &Bucket) -> Result<&Head, Error> {
        match self.standing {
            Standing::Settled => self.refresh(bucket)?,
            Standing::InDoubt => self.swap(bucket, |_| {})?,
            Standing::Fenced => {}
        }
        self.head()
    }

    fn refresh(&mut self, bucket: &Bucket) -> Result<(), Error> {
        match Head::read(bucket, &self.prefix)? {
            Some(found) if found.0.owner == self.head.owner => (self.head, self.version) = found,
            _ => self.standing = Standing::Fenced,
        }
        self.head().map(drop)
    }
}

fn no_conditional_writes() -> Error {
    Error::S3Setup(
        "the server ignores conditional writes (If-Match and If-None-Match), without which two \
         processes could commit the same output; keep checkpoints on a server that honours them"
            .into(),
    )
}

fn always_refused(prefix: &S3Url) -> Error {
    let cause =
        io::Error::other(format!("the server has refused {RACES} conditional writes in a row"));
    Error::io("replace", &prefix.child(JOB_FILE).to_path())(cause)
}
