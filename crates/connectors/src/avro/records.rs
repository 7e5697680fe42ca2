//! Between a user's records and encoded ones, for files and messages alike.

use std::sync::Arc;

use chainring_chain::{Data, Fallible};

use super::AvroOptions;
use super::schema::{self, Node, Schema};
use crate::hive::FolderFields;
use crate::message::permanent;
use crate::value::{Type, Value, ValueError, to_value};

/// The schemas by which data is read.
pub(crate) struct Reading {
    pub writer: Arc<Schema>,
    pub reader: Option<Arc<Schema>>,
}

impl Reading {
    pub(super) fn folders_for<T: Data>(&self, folders: FolderFields) -> FolderFields {
        match &self.writer.nodes[self.writer.root] {
            Node::Record { names, .. } => {
                folders.taken_by::<T>().without(|name| names.iter().any(|it| it == name))
            }
            _ => FolderFields::default(),
        }
    }

    pub(super) fn record<'a, T: Data>(
        &'a self,
        mut value: Value<'a>,
        folders: &'a FolderFields,
    ) -> Result<T, ValueError> {
        let add_folders = |value: &mut Value<'a>| {
            if let Value::Record(fields) = value {
                fields.retain(|field| folders.texts().all(|(name, _)| name != field.0));
                fields.extend(folders.values());
            }
        };
        if let Some(reader) = &self.reader {
            add_folders(&mut value);
            value = reader.resolve(value, reader.root)?;
        }
        match &value {
            Value::Record(fields) if folders.has_guesses() => {
                let own = fields.iter().filter(|field| folders.position(field.0).is_none());
                folders.record(own.cloned(), |_| false)
            }
            _ => {
                add_folders(&mut value);
                T::deserialize(value)
            }
        }
    }

    /// Reads bytes that hold one record.
    #[cfg(feature = "kafka")]
    pub fn message<T: Data>(&self, bytes: &[u8]) -> Result<T, ValueError> {
        let (mut decoder, no_folders) =
            (super::decode::Decoder::new(bytes), FolderFields::default());
        let value = decoder.datum(&self.writer)?;
        if !decoder.rest.is_empty() {
            return Err(ValueError::new("it has more bytes than its schema accounts for"));
        }
        self.record(value, &no_folders)
    }
}

/// The schema by which data is written.
pub(crate) struct Writing {
    pub text: String,
    schema: Schema,
    /// The fields that go into the names of folders.
    folders: Vec<String>,
}

impl Writing {
    pub fn new<T: Data>(options: &AvroOptions, folders: &[String]) -> Fallible<Self> {
        let text = match &options.schema {
            Some(_) if !options.choices.is_empty() => {
                return Err(permanent(crate::endpoint::CHOICE_AND_SCHEMA));
            }
            Some(text) => text.clone(),
            None => {
                let path = std::any::type_name::<T>()
                    .split('<')
                    .next()
                    .filter(|it| !it.starts_with(['(', '[']));
                let name = path.and_then(|path| path.rsplit("::").next()).unwrap_or("Record");
                schema::of_record(name, &Type::columns_of::<T>(&options.choices, folders)?)
                    .to_string()
            }
        };
        let schema = Schema::parse(&text, &[]).map_err(permanent)?;
        let mut folders = folders.to_vec();
        // A field that the user's schema has is in the files too.
        if let Node::Record { names, .. } = &schema.nodes[schema.root] {
            folders.retain(|name| !names.contains(name));
        }
        Ok(Self { text, schema, folders })
    }

    pub fn append(&self, record: &impl serde::Serialize, out: &mut Vec<u8>) -> Fallible {
        let written =
            to_value(record).and_then(|value| self.schema.encode(&value, &self.folders, out));
        written.map_err(|why| permanent(format!("a record cannot be written as Avro: {why}")))
    }
}
