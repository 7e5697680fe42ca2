//! What an error of `object_store` means.
//!
//! Its own text is never shown. That holds the server's whole answer, in which S3 repeats the key id
//! and the session token of a request that it refuses.

use std::error::Error;
use std::io::ErrorKind;

use object_store::RetryError;
use object_store::client::{HttpError, HttpErrorKind};

pub struct Failure {
    /// `NotFound` for a missing object or upload, and `AlreadyExists` for an unmet condition.
    pub kind: ErrorKind,
    /// Whether the same request may succeed later.
    pub is_transient: bool,
    pub message: String,
}

impl Failure {
    pub fn timed_out() -> Self {
        let message = "the server does not answer".into();
        Self { kind: ErrorKind::TimedOut, is_transient: true, message }
    }

    pub fn of(error: &object_store::Error) -> Self {
        let causes = || std::iter::successors(Some(error as &dyn Error), |it| (*it).source());
        let request = causes().find_map(|cause| cause.downcast_ref::<RetryError>());
        if let Some((status, body)) = request.and_then(|it| Some((it.status()?, it.body()))) {
            return Self::of_answer(status, body.unwrap_or_default());
        }
        let transport = causes().find_map(|cause| cause.downcast_ref::<HttpError>());
        Self {
            kind: ErrorKind::Other,
            is_transient: transport.is_some_and(|it| it.kind() != HttpErrorKind::InvalidRequest),
            message: causes().last().map(ToString::to_string).unwrap_or_default(),
        }
    }

    fn of_answer(status: reqwest::StatusCode, body: &str) -> Self {
        let element =
            |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        let (code, explanation) = (element("Code"), element("Message"));
        let details = [code, explanation].into_iter().flatten();
        let details = details.map(|it| format!(": {:.300}", it.replace(char::is_control, " ")));
        let is_busy = matches!(code, Some("InternalError" | "SlowDown" | "RequestTimeout"));
        Self {
            kind: match status.as_u16() {
                404 if code != Some("NoSuchBucket") => ErrorKind::NotFound,
                304 | 412 => ErrorKind::AlreadyExists,
                401 | 403 => ErrorKind::PermissionDenied,
                _ => ErrorKind::Other,
            },
            // 409 is a race between two conditional writes, and 501 a feature that the server lacks.
            is_transient: is_busy || matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..),
            message: format!("the server answers {status}{}", String::from_iter(details)),
        }
    }
}
