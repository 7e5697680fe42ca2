//! The requests that are made of a Schema Registry.

use std::sync::Arc;
use std::time::Duration;

use chainring_http::Address;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::avro::Schema;
use crate::message::printable;

const TIMEOUT: Duration = Duration::from_secs(10);
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// The registry's own codes. A 404 without one may come from a proxy, or from a wrong address.
const NO_SUBJECT: u32 = 40401;
const NO_SCHEMA: u32 = 40403;

/// It ends the search among schemas that refer to each other.
const MOST_REFERENCES: usize = 256;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    /// It may answer later.
    #[error("{0}")]
    Unavailable(String),
    /// It has answered that it has no such thing, or has nothing that is of use.
    #[error("{0}")]
    Unknown(String),
    /// It will not answer this client, or not this request.
    #[error("{0}")]
    Refused(String),
}

pub(super) struct Client {
    pub address: Address,
    agent: ureq::Agent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    error_code: u32,
    message: String,
}

impl Client {
    pub fn new(address: Address) -> Self {
        Self { agent: address.agent().timeout_global(Some(TIMEOUT)).build().into(), address }
    }

    pub fn schema(&self, id: u32) -> Result<Arc<Schema>, Failure> {
        let stored: Stored = self.call(&format!("/schemas/ids/{id}"), None)?;
        if let Some(other) = stored.schema_type.filter(|it| it != "AVRO") {
            return Err(Failure::Unknown(format!("it is in {}, and not Avro", printable(other))));
        }
        let (mut references, mut texts) = (stored.references, Vec::new());
        while let Some(Reference { subject, version }) =
            references.get(texts.len()).filter(|_| texts.len() < MOST_REFERENCES)
        {
            let path = format!("{}/versions/{version}?deleted=true", subject_path(subject));
            let referenced: Stored = self.call(&path, None)?;
            let new = Vec::from_iter(
                referenced.references.into_iter().filter(|it| !references.contains(it)),
            );
            references.extend(new);
            texts.push(referenced.schema);
        }
        Schema::parse_writers(&stored.schema, &texts).map(Arc::new).map_err(Failure::Unknown)
    }

    /// The id of a schema. It looks first, so that a client that may only read can use one that is there.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32, Failure> {
        let (path, body) = (subject_path(subject), json!({"schema": schema}).to_string());
        let registered = match self.call(&path, Some(&body)) {
            Err(Failure::Unknown(_)) => self.call(&format!("{path}/versions"), Some(&body)),
            found => found,
        };
        registered.map(|Registered { id }| id)
    }

    fn call<T: DeserializeOwned>(&self, path: &str, body: Option<&str>) -> Result<T, Failure> {
        let url = self.address.url_of(path);
        let answer = match body {
            Some(body) => self.agent.post(url).content_type(CONTENT_TYPE).send(body),
            None => self.agent.get(url).call(),
        };
        let read = answer.and_then(|mut it| Ok((it.status(), it.body_mut().read_to_vec()?)));
        let (status, body) =
            read.map_err(|error| Failure::Unavailable(chainring_http::explain(error)))?;
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| {
                Failure::Refused("its answer is not that of a Schema Registry".to_owned())
            });
        }
        let Complaint { error_code, message } = serde_json::from_slice(&body).unwrap_or_default();
        let said =
            printable(format!("it answers {status}: {message}").trim_end_matches([':', ' ']));
        Err(match (status.as_u16(), error_code) {
            (404, NO_SUBJECT | NO_SCHEMA) => Failure::Unknown(said),
            // A load balancer with no server behind it may answer 404 too.
            (404 | 408 | 429 | 500.., _) => Failure::Unavailable(said),
            (401, _) => Failure::Refused(self.address.explain_unauthorized()),
            _ => Failure::Refused(said),
        })
    }
}

fn subject_path(subject: &str) -> String {
    format!("/subjects/{}", utf8_percent_encode(subject, NON_ALPHANUMERIC))
}
