//! Requests to a JobManager.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use chainring_http::Address;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, SendBody};

use crate::{Error, Result};

const GET_TIMEOUT: Duration = Duration::from_secs(20);
/// For uploading a jar, and for running its `main`.
const POST_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct Rest {
    agent: Agent,
    pub url: Address,
}

impl Rest {
    pub fn new(typed: &str) -> Result<Self> {
        let url: Address = typed.parse().map_err(|error| Error(format!("--flink {error}")))?;
        let config = url.agent().timeout_global(Some(POST_TIMEOUT));
        Ok(Self { agent: config.build().into(), url })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let request = self.agent.get(self.url.url_of(path));
        self.read(request.config().timeout_global(Some(GET_TIMEOUT)).build().call())
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let request = self.agent.post(self.url.url_of(path));
        self.read(request.content_type("application/json").send("{}"))
    }

    pub fn delete(&self, path: &str) -> Result<IgnoredAny> {
        self.read(self.agent.delete(self.url.url_of(path)).call())
    }

    pub fn upload_jar<T: DeserializeOwned>(&self, jar: &Path) -> Result<T> {
        // Random, because the jar holds this binary and so would contain any constant boundary.
        let boundary = format!("chainring-{:016x}", RandomState::new().hash_one(jar));
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"jarfile\"; filename=\"job.jar\"\r\n\
             Content-Type: application/java-archive\r\n\r\n"
        );
        let tail = format!("\r\n--{boundary}--\r\n");
        let opened = File::open(jar).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (size, file) = opened.map_err(Error::cannot("read the jar"))?;
        let request = self.agent.post(self.url.url_of("/jars/upload"));
        let request = request
            .content_type(format!("multipart/form-data; boundary={boundary}"))
            .header("Content-Length", size + (head.len() + tail.len()) as u64);
        let mut body = head.as_bytes().chain(file).chain(tail.as_bytes());
        self.read(request.send(SendBody::from_reader(&mut body)))
    }

    fn read<T: DeserializeOwned>(
        &self,
        sent: std::result::Result<Response<Body>, ureq::Error>,
    ) -> Result<T> {
        #[derive(Deserialize)]
        struct Refusal {
            errors: Vec<String>,
        }

        let url = &self.url;
        let answer = sent.and_then(|mut it| Ok((it.status(), it.body_mut().read_to_vec()?)));
        let answer = answer.map_err(chainring_http::explain);
        let (status, body) = answer.map_err(Error::cannot(format_args!("reach Flink at {url}")))?;
        if status == StatusCode::UNAUTHORIZED {
            return Err(Error(url.explain_unauthorized()));
        }
        let foreign =
            |_| Error(format!("{url} does not answer as Flink's REST API does ({status})"));
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        let Refusal { errors } = serde_json::from_slice(&body).map_err(foreign)?;
        Err(Error(format!("Flink at {url} says: {}", root_cause(&errors.join("\n")))))
    }
}

/// The message of the innermost exception in a Java stack trace.
pub(super) fn root_cause(trace: &str) -> String {
    let innermost = trace.rsplit("\nCaused by: ").next().unwrap_or(trace);
    let message = innermost.split("\n\t").next().unwrap_or(innermost).trim();
    // Drop the names of the exception classes that our own messages are thrown as.
    let ours = ["java.io.IOException: ", "java.lang.IllegalStateException: "];
    ours.iter().find_map(|class| message.strip_prefix(class)).unwrap_or(message).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_cut_to_its_cause() {
        let trace = "a.Outer: wraps\n\tat a.b(C.java:1)\n\
                     Caused by: java.io.IOException: two\nlines\n\tat d.e(F.java:2)\n\t... 3 more\n";
        assert_eq!(root_cause(trace), "two\nlines");
        assert_eq!(root_cause("Not found: /jars/upload"), "Not found: /jars/upload");
    }
}
