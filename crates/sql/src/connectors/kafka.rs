//! The connectors `kafka` and `upsert-kafka`.

use std::sync::LazyLock;

use chainring_chain::Fallible;
use chainring_connectors::{Kafka, KafkaMessage, KafkaRecord, KafkaSource, KafkaStart};
use regex::Regex;

use super::formats::{
    Decoded, Format, Metadata, ReadRows, gatherer, metadata, refuse_metadata, specs_of,
};
use super::sink::upserts;
use super::{Accepts, Changelog, Connector, Options, Scan, TableSink, TableSource, Writing, specs};
use crate::catalog::{Role, Table};
use crate::data::{Column, Field, Packed, RowKind, Type, Value};
use crate::functions::converter;
use crate::{Error, Result};

pub struct KafkaConnector {
    pub is_upsert: bool,
}

/// The key or the value of a message.
struct Part {
    format: Format,
    /// Each column, under the name that the message has for it.
    fields: Vec<(usize, Field)>,
}

fn offered() -> [(&'static str, Type); 5] {
    let headers = Type::Map(Type::STRING.into(), Type::BYTES.into());
    [
        ("topic", Type::STRING),
        ("partition", Type::Int),
        ("offset", Type::BigInt),
        ("timestamp", Type::TimestampLtz(3)),
        ("headers", headers),
    ]
}

/// What the options of the value's format start with.
fn value_prefix(options: &Options) -> &'static str {
    if options.has("format") { "" } else { "value." }
}

fn client(options: &Options) -> Result<Kafka> {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(username|password)\s*=\s*"((?:[^"\\]|\\.)*)""#).expect("it is valid")
    });
    let mut kafka = Kafka::new(options.required("properties.bootstrap.servers")?);
    for (key, property) in
        options.keys().filter_map(|key| Some((key, key.strip_prefix("properties.")?)))
    {
        let value = options.required(key)?;
        match property {
            "bootstrap.servers" | "auto.offset.reset" => {}
            "sasl.jaas.config" if LOGIN.captures_iter(&value).count() == 2 => {
                for login in LOGIN.captures_iter(&value) {
                    kafka = kafka.set(
                        format!("sasl.{}", &login[1]),
                        login[2].replace("\\\"", "\"").replace("\\\\", "\\"),
                    );
                }
            }
            "sasl.jaas.config" => {
                return Err(options
                    .locate(key, Error::new("only a username and a password are supported here")));
            }
            _ => kafka = kafka.set(property, value),
        }
    }
    Ok(kafka)
}

impl KafkaConnector {
    /// The key, if there is one, and the value.
    fn parts(&self, table: &Table) -> Result<(Option<Part>, Part)> {
        let (options, physical) = (&table.options, table.physical());
        let named = |name: &str| {
            let missing = || {
                options.locate(
                    "key.fields",
                    Error::new(format_args!("the table has no column `{name}`")),
                )
            };
            table
                .position(name.trim())
                .filter(|column| physical.contains(column))
                .ok_or_else(missing)
        };
        let keys = match options.get("key.fields")? {
            Some(names) => names.split(';').map(named).collect::<Result<_>>()?,
            None if self.is_upsert && table.primary_key.is_empty() => {
                return Err(Error::new("upsert-kafka needs a PRIMARY KEY"));
            }
            None if self.is_upsert => table.primary_key.clone(),
            None if options.has("key.format") => {
                return Err(Error::new("'key.format' needs 'key.fields'"));
            }
            None => Vec::new(),
        };
        let part = |prefix: &str, columns: Vec<usize>, stripped: &str| {
            let key = format!("{prefix}format");
            let format = Format::new(&options.required(&key)?, options, prefix)
                .map_err(|error| options.locate(&key, error))?;
            let field = |it: Field| {
                Field::new(it.name.strip_prefix(stripped).unwrap_or(&it.name), it.ty.clone())
            };
            Ok::<_, Error>(Part {
                format,
                fields: columns
                    .iter()
                    .copied()
                    .zip(table.fields(&columns).into_iter().map(field))
                    .collect(),
            })
        };
        let has_all =
            options.choice("value.fields-include", &["ALL", "EXCEPT_KEY"])? != Some("EXCEPT_KEY");
        let value = part(
            value_prefix(options),
            physical.iter().copied().filter(|it| has_all || !keys.contains(it)).collect(),
            "",
        )?;
        let key = (!keys.is_empty())
            .then(|| part("key.", keys, &options.get("key.fields-prefix")?.unwrap_or_default()))
            .transpose()?;
        if key.as_ref().is_some_and(|key| key.format.has_changes())
            || self.is_upsert && value.format.has_changes()
        {
            return Err(Error::new("this table cannot have the format debezium-json"));
        }
        Ok((key, value))
    }

    fn topics(&self, options: &Options) -> Result<KafkaSource> {
        let mut source = match options.get("topic-pattern")? {
            Some(pattern) => client(options)?.source_matching(pattern),
            None => client(options)?.source(options.required("topic")?.split(';').map(str::trim)),
        };
        let modes = ["group-offsets", "earliest-offset", "latest-offset", "timestamp"];
        let resets_to_latest = options
            .choice("properties.auto.offset.reset", &["earliest", "latest", "none"])?
            == Some("latest");
        source = source.start(match options.choice("scan.startup.mode", &modes)? {
            Some("earliest-offset") => KafkaStart::Earliest,
            Some("latest-offset") => KafkaStart::Latest,
            Some("timestamp") => {
                let missing =
                    || Error::new("the table needs the option 'scan.startup.timestamp-millis'");
                KafkaStart::Time(
                    options.parsed("scan.startup.timestamp-millis")?.ok_or_else(missing)?,
                )
            }
            _ if resets_to_latest => {
                let error = Error::new(
                    "starting at the latest offset only where a group has none is not supported",
                );
                return Err(options.locate(
                    "properties.auto.offset.reset",
                    error.help("set 'scan.startup.mode' = 'latest-offset'"),
                ));
            }
            _ if self.is_upsert || !options.has("properties.group.id") => KafkaStart::Earliest,
            _ => KafkaStart::Committed,
        });
        Ok(options
            .duration("scan.topic-partition-discovery.interval")?
            .filter(|it| !it.is_zero())
            .into_iter()
            .fold(source, KafkaSource::discover_every))
    }
}

/// A message's rows: the columns of its key, of its value, and of its metadata.
struct MessageReader {
    /// Each with what it is when the message has no such part.
    key: Option<(ReadRows, Packed)>,
    value: (ReadRows, Packed),
    metadata: Vec<Metadata>,
    is_upsert: bool,
}

impl MessageReader {
    fn read(&self, message: &KafkaMessage<'_>) -> Fallible<Option<Decoded>> {
        let (mut front, mut back, mut rows) = (Vec::new(), Vec::new(), Decoded::default());
        if let Some((read, nulls)) = &self.key {
            message
                .key()
                .map_or(Ok(()), |key| read(key, &mut |_, row| front = row.to_vec()))
                .map_err(|why| format!("its key: {why}"))?;
            front = if front.is_empty() { nulls.to_vec() } else { front };
        }
        for column in &self.metadata {
            let value = match offered()[column.which].0 {
                "topic" => message.topic().into(),
                "partition" => i64::from(message.partition()).into(),
                "offset" => message.offset().into(),
                "timestamp" => message.timestamp().into(),
                _ => Value::map(message.headers().map(|(name, value)| (name.into(), value.into()))),
            };
            column.pack(&value, &mut back)?;
        }
        let mut add =
            |kind, row: &[u8]| rows.0.push((kind, [&front, row, &back].concat()[..].into()));
        match message.value() {
            Some(value) => self.value.0(value, &mut add)?,
            None if self.is_upsert => add(RowKind::Delete, &self.value.1),
            None => {}
        }
        Ok(Some(rows).filter(|rows| !rows.0.is_empty()))
    }
}

impl Connector for KafkaConnector {
    fn check(&self, table: &Table) -> Result {
        let (options, mut formats) = (&table.options, Vec::new());
        for prefix in ["key.", value_prefix(options)] {
            let key = format!("{prefix}format");
            if let Some(name) = options.get(&key)? {
                formats.push((
                    format!("{prefix}{name}."),
                    specs_of(&name).map_err(|error| options.locate(&key, error))?,
                ));
            }
        }
        let own = [
            ("", specs::KAFKA_COMMON),
            ("", if self.is_upsert { specs::UPSERT_KAFKA } else { specs::KAFKA }),
        ];
        options.allow(&Vec::from_iter(
            own.into_iter().chain(formats.iter().map(|(prefix, specs)| (&**prefix, &specs[..]))),
        ))?;
        options.choice("sink.partitioner", &["default"]).map(drop)
    }

    fn source(&self, Scan { table, columns, settings }: &Scan<'_>) -> Result<TableSource> {
        let ((key, value), context) = (self.parts(table)?, &settings.context);
        let of_value =
            Vec::from_iter(value.format.metadata_keys().map(|key| format!("value.{key}")));
        refuse_metadata(
            table,
            columns,
            &Vec::from_iter(
                offered().map(|it| it.0).into_iter().chain(of_value.iter().map(String::as_str)),
            ),
        )?;
        let mut packed = Vec::new();
        let mut reader = |part: &Part, wanted: &[usize]| {
            let (read, columns) =
                part.format.reader(table, &part.fields, wanted, "value.", context)?;
            packed.extend(&columns);
            Ok::<_, Error>((read, Packed::of(columns.iter().map(|_| Value::Null))))
        };
        // A tombstone has its key only as the message's key. Otherwise the value's copy counts.
        let is_in =
            |part: &Part, column: &usize| part.fields.iter().any(|(other, _)| other == column);
        let is_from_key = |column: &usize| {
            key.as_ref().is_some_and(|key| is_in(key, column))
                && (self.is_upsert || !is_in(&value, column))
        };
        let (from_key, from_value): (Vec<_>, Vec<_>) =
            columns.iter().copied().partition(is_from_key);
        let key_reader = key
            .as_ref()
            .filter(|_| !from_key.is_empty())
            .map(|key| reader(key, &from_key))
            .transpose()?;
        let value_reader = reader(&value, &from_value)?;
        let (of_message, metadata): (Vec<_>, Vec<_>) =
            metadata(table, columns, "", &offered(), context)?.into_iter().unzip();
        packed.extend(of_message);

        let reader = MessageReader {
            key: key_reader,
            value: value_reader,
            metadata,
            is_upsert: self.is_upsert,
        };
        let is_bounded =
            table.options.choice("scan.bounded.mode", &["unbounded", "latest-offset"])?
                == Some("latest-offset");
        let topics = self.topics(&table.options)?.decode(move |message| reader.read(message));
        let source = TableSource::new(
            "kafka",
            if is_bounded { topics.bounded() } else { topics },
            usize::MAX,
            gatherer(table, &packed, columns),
        );
        let changelog = if self.is_upsert {
            Changelog::Upsert
        } else if value.format.has_changes() {
            Changelog::Retract
        } else {
            Changelog::Append
        };
        Ok(TableSource {
            changelog,
            is_bounded,
            skips_errors: value.format.ignores_errors,
            ..source
        })
    }

    fn accepts(&self, table: &Table) -> Result<Accepts> {
        let has_changes = self.parts(table)?.1.format.has_changes();
        Ok(if self.is_upsert {
            Accepts::Upserts
        } else if has_changes {
            Accepts::Changes
        } else {
            Accepts::Inserts
        })
    }

    fn sink(&self, Writing { table, is_paired, settings }: &Writing<'_>) -> Result<TableSink> {
        let ((key, value), written, options) =
            (self.parts(table)?, table.written(), &table.options);
        refuse_metadata(table, &written, &["timestamp", "headers"])?;
        let position = |column: &usize| written.iter().position(|it| it == column);
        let encoder = |part: Part| {
            let (columns, fields): (Vec<_>, Vec<_>) = part.fields.into_iter().unzip();
            Ok::<_, Error>((
                Vec::from_iter(columns.iter().filter_map(position)),
                part.format.writer(fields)?,
            ))
        };
        let (key, value, is_paired, is_upsert) =
            (key.map(encoder).transpose()?, encoder(value)?, *is_paired, self.is_upsert);
        let written_metadata = |(name, ty): (&str, Type)| {
            let is_it = |column: &&usize| matches!(&table.columns[**column].role, Role::Metadata { key, .. } if key == name);
            let Some(column) = written.iter().find(is_it) else { return Ok(None) };
            let from = &table.columns[*column].field.ty;
            let convert = converter(
                from,
                if from.is_integer() { &Type::BigInt } else { &ty },
                &settings.context,
            );
            convert
                .map(|it| position(column).zip(Some(it)))
                .ok_or_else(|| Error::new(format_args!("the metadata '{name}' is {ty}")))
        };
        let [.., time, headers] = offered();
        let (time, headers) = (written_metadata(time)?, written_metadata(headers)?);

        let mut sink = client(options)?.sink::<KafkaRecord>(options.required("topic")?).encode(Ok);
        if options
            .choice("sink.delivery-guarantee", &["exactly-once", "at-least-once", "none"])?
            .is_some_and(|it| it != "exactly-once")
        {
            sink = sink.at_least_once();
        }
        let sink = options
            .get("sink.transactional-id-prefix")?
            .into_iter()
            .fold(sink, |sink, prefix| sink.transactional_prefix(prefix));
        Ok(TableSink::new("kafka-sink", sink, move |chunk, records| {
            let columns = Column::all(&chunk.columns);
            let rows = match &key {
                Some((key, _)) if is_upsert => upserts(chunk, &columns, key, is_paired),
                _ => (0..chunk.rows()).collect(),
            };
            for row in rows {
                let (kind, mut record) = (chunk.kind(row), KafkaRecord::default());
                let values = |wanted: &[usize]| {
                    Vec::from_iter(wanted.iter().map(|column| columns[*column].get(row)))
                };
                record.key = key.as_ref().map(|(columns, write)| write(kind, &values(columns)));
                record.value =
                    (kind.adds() || !is_upsert).then(|| value.1(kind, &values(&value.0)));
                let metadata =
                    |written: &Option<(usize, crate::functions::Converter)>| match written {
                        Some((column, convert)) if !columns[*column].is_null(row) => {
                            convert(&columns[*column].get(row)).map(Value::into_owned)
                        }
                        _ => Ok(Value::Null),
                    };
                record.timestamp =
                    Some(metadata(&time)?).filter(|time| !time.is_null()).map(|time| time.int());
                records.push(
                    metadata(&headers)?.entries().fold(record, |record, (name, value)| {
                        record.with_header(name.text(), value.bytes())
                    }),
                );
            }
            Ok(())
        }))
    }
}
