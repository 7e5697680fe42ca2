//! Avro messages in Confluent's wire format: a zero, the schema's id in four bytes, and the record.

mod client;
mod lookup;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_http::Address;
use client::{Client, Failure};
use lookup::Lookup;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::KafkaRecord;
use super::delay::{Delay, Fatal};
use super::sink::Encode;
use crate::EpochUnit;
use crate::avro::{AvroOptions, Reading, Schema, Writing};
use crate::delivery::{CANCEL_POLL_INTERVAL, unless_cancelled};
use crate::message::{Excerpt, permanent};
use crate::value::Choice;

/// A reader waits this long for a schema. After that it sets the partition aside, and reads others.
const BRIEF_WAIT: Duration = Duration::from_millis(300);

/// An id that is not known is asked for again after this long.
const FAILURE_LIFETIME: Duration = Duration::from_secs(10);

type SchemaLookup = Arc<Lookup<Arc<Schema>>>;

/// A Confluent Schema Registry, or a server with its API. Clones share their cache of schemas.
///
/// While it is down, records wait. None is rejected for that.
#[derive(Clone)]
#[must_use = "a registry does nothing until a source or sink uses it"]
pub struct SchemaRegistry {
    url: String,
    client: Result<Arc<Client>, String>,
    schemas: Arc<Mutex<HashMap<u32, SchemaLookup>>>,
}

impl SchemaRegistry {
    /// The registry at this URL, which may have a login: `https://USER:PASSWORD@HOST`.
    pub fn new(url: impl Into<String>) -> Self {
        let url = url.into();
        let client = url.parse::<Address>().map(|address| Arc::new(Client::new(address)));
        let client = client.map_err(|why| format!("the Schema Registry's {why}"));
        Self { url, client, schemas: Arc::default() }
    }

    /// Logs in, as with the key and the secret of a managed registry. Neither is ever shown.
    pub fn login(self, user: &str, password: &str) -> Self {
        let [user, password] = [user, password].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
        let (scheme, rest) = self.url.split_once("://").unwrap_or(("http", &self.url));
        Self::new(format!(
            "{scheme}://{user}:{password}@{}",
            rest.rsplit('@').next().unwrap_or(rest)
        ))
    }

    fn client(&self) -> Fallible<&Arc<Client>> {
        self.client.as_ref().map_err(permanent)
    }

    fn schema(&self, id: u32) -> Fallible<Arc<Schema>> {
        let client = self.client().map_err(Fatal)?;
        let lookup = {
            let schemas = &mut *self.schemas.lock();
            if schemas.get(&id).is_none_or(|lookup| lookup.has_failed_for(FAILURE_LIFETIME)) {
                schemas.retain(|_, lookup| !lookup.has_failed_for(FAILURE_LIFETIME));
                schemas.insert(
                    id,
                    Lookup::start(client.clone(), move |it| it.schema(id)).map_err(Fatal)?,
                );
            }
            schemas[&id].clone()
        };
        let about =
            |why| format!("the Schema Registry at {} gives no schema {id}: {why}", client.address);
        match lookup.answer_by(BRIEF_WAIT) {
            Some(Ok(schema)) => Ok(schema),
            Some(Err(Failure::Unknown(why))) => Err(about(why).into()),
            Some(Err(Failure::Refused(why) | Failure::Unavailable(why))) => {
                self.schemas.lock().remove(&id);
                Err(Fatal(about(why).into()).into())
            }
            None => Err(Delay::new(move |waker| lookup.is_answered(waker)).into()),
        }
    }
}

impl fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.client.as_ref().map(|client| client.address.to_string());
        f.debug_tuple("SchemaRegistry").field(&address).finish()
    }
}

/// Avro messages whose schemas are in a registry, with options. Without any, a `&SchemaRegistry`
/// stands for it.
#[derive(Clone, Debug)]
#[must_use = "a format does nothing until a source or sink uses it"]
pub struct ConfluentAvro {
    registry: SchemaRegistry,
    options: AvroOptions,
    subject: Option<String>,
    reader: OnceLock<Result<Option<Arc<Schema>>, String>>,
}

impl From<&SchemaRegistry> for ConfluentAvro {
    fn from(registry: &SchemaRegistry) -> Self {
        Self::new(registry)
    }
}

impl ConfluentAvro {
    /// Messages with their schemas in this registry.
    pub fn new(registry: &SchemaRegistry) -> Self {
        Self {
            registry: registry.clone(),
            options: AvroOptions::default(),
            subject: None,
            reader: OnceLock::new(),
        }
    }

    /// Gives a schema, as [`Avro::schema`](crate::Avro::schema) does for files.
    pub fn schema(mut self, json: impl Into<String>) -> Self {
        (self.options.schema, self.reader) = (Some(json.into()), OnceLock::new());
        self
    }

    /// Writing: makes a field a decimal, as [`Avro::decimal`](crate::Avro::decimal) does for files.
    pub fn decimal(mut self, field: impl Into<String>, precision: u8, scale: u8) -> Self {
        self.options.choices.push(Choice::Decimal { path: field.into(), precision, scale });
        self
    }

    /// Writing: sets the unit of a time, as [`Avro::time_unit`](crate::Avro::time_unit) does for files.
    pub fn time_unit(mut self, field: impl Into<String>, unit: EpochUnit) -> Self {
        self.options.choices.push(Choice::TimeUnit { path: field.into(), unit: unit.into() });
        self
    }

    /// Writing: registers the schema under this subject. The default is `TOPIC-value`.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subject = Some(subject.into());
        self
    }

    /// Reads a key or a value, in the function that is given to [`decode`](super::KafkaSource::decode).
    ///
    /// Return its error as it is, with `?`. That may be the one which makes the message wait for the
    /// registry.
    pub fn decode<T: Data>(&self, bytes: &[u8]) -> Fallible<T> {
        let Some((&[0, id @ ..], record)) = bytes.split_first_chunk::<5>() else {
            return Err("it is not in Confluent's wire format, which starts with a zero and the id of a schema".into());
        };
        let id = u32::from_be_bytes(id);
        let reading = Reading {
            reader: self.reader_schema().map_err(Fatal)?,
            writer: self.registry.schema(id)?,
        };
        reading.message(record).map_err(|why| format!("{why} (it has schema {id})").into())
    }

    fn reader_schema(&self) -> Fallible<Option<Arc<Schema>>> {
        let parse = || self.options.reader_schema().map_err(|error| error.to_string());
        self.reader.get_or_init(parse).clone().map_err(permanent)
    }

    /// Fails if no message could be read.
    pub(super) fn check(&self) -> Fallible {
        self.registry.client().and_then(|_| self.reader_schema()).map(drop)
    }

    /// Registers the schema of `T`, and waits for the registry if that is down.
    pub(super) fn encoder<T: Data>(&self, topic: &str, subtask: &Subtask) -> Fallible<Encode<T>> {
        let (writing, client) = (Writing::new::<T>(&self.options, &[])?, self.registry.client()?);
        let subject = self.subject.clone().unwrap_or_else(|| format!("{topic}-value"));
        let (under, text) = (subject.clone(), writing.text.clone());
        let lookup = Lookup::start(client.clone(), move |client| client.register(&under, &text))?;
        let id = loop {
            match lookup.answer_by(lookup.age() + CANCEL_POLL_INTERVAL) {
                Some(answer) => break answer,
                None => unless_cancelled(subtask)?,
            }
        };
        let id = id.map_err(|why| {
            let (address, subject) = (&client.address, Excerpt(&subject));
            permanent(format!(
                "the Schema Registry at {address} refuses the sink's schema for {subject}: {why}"
            ))
        })?;
        Ok(Arc::new(move |record| {
            let mut value = [&[0][..], &id.to_be_bytes()].concat();
            writing.append(&record, &mut value).map(|()| KafkaRecord::new(value))
        }))
    }
}
