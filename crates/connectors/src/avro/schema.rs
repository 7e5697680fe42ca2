//! A schema in the form in which data is read and written by it.

use std::collections::HashMap;

use apache_avro::Schema as Parsed;
use apache_avro::schema::{InnerDecimalSchema, UuidSchema};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value as Json, json};

use crate::value::{Type, Unit};

/// The index of a node. A record may hold itself, so nodes do not own each other.
pub(super) type Id = usize;

#[derive(Debug)]
pub(crate) struct Schema {
    pub(super) nodes: Vec<Node>,
    pub(super) root: Id,
}

#[derive(Debug)]
pub(super) enum Node {
    Null,
    Bool,
    Int,
    Long,
    Float,
    Double,
    String,
    /// With their number, if that is fixed.
    Bytes(Option<usize>),
    Decimal {
        precision: usize,
        scale: usize,
        size: Option<usize>,
    },
    /// Its scale is in each value.
    BigDecimal,
    /// In binary. One in a string needs no node of its own.
    Uuid(Option<usize>),
    Date,
    TimeOfDay(Unit),
    Time {
        unit: Unit,
        is_utc: bool,
    },
    Enum {
        symbols: Vec<String>,
        default: Option<String>,
    },
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record {
        names: Vec<String>,
        fields: Vec<Field>,
    },
}

#[derive(Debug)]
pub(super) struct Field {
    pub node: Id,
    pub aliases: Vec<String>,
    pub default: Option<Json>,
}

impl Schema {
    /// The schema that data was written with. As in Java's reader, only what decoding needs has to
    /// be valid: not its defaults, and not the spelling of its names.
    pub fn parse_writers(text: &str, referenced: &[String]) -> Result<Self, String> {
        let relaxed = |text: &str| match serde_json::from_str(text) {
            Ok(mut json) => {
                relax(&mut json);
                json.to_string()
            }
            Err(_) => text.to_owned(),
        };
        let mut schema =
            Self::parse(&relaxed(text), &Vec::from_iter(referenced.iter().map(|it| relaxed(it))))?;
        for node in &mut schema.nodes {
            if let Node::Record { names, .. } | Node::Enum { symbols: names, .. } = node {
                names.iter_mut().for_each(|name| *name = unescaped(name));
            }
        }
        Ok(schema)
    }

    /// `referenced` are the schemas of the types that it names and does not define.
    pub fn parse(text: &str, referenced: &[String]) -> Result<Self, String> {
        let parsed = chainring_chain::catch_panic(|| match referenced {
            [] => Parsed::parse_str(text).map(|root| (root, Vec::new())),
            _ => Parsed::parse_str_with_list(text, referenced),
        });
        let invalid = |why: &dyn std::fmt::Display| format!("the Avro schema is not valid: {why}");
        let (root, referenced) =
            parsed.map_err(|why| invalid(&why))?.map_err(|why| invalid(&why))?;
        let mut compiler = Compiler::default();
        referenced.iter().for_each(|schema| _ = compiler.add(schema));
        let root = compiler.add(&root);
        match compiler.nodes.into_iter().collect() {
            Some(nodes) => Ok(Self { nodes, root }),
            None => Err(invalid(&"it names a type that it does not define")),
        }
    }
}

/// It stands for `%` in a name that has been escaped to pass as one.
const ESCAPE: &str = "_0pct_";

/// Drops defaults and aliases, and escapes what a name may not have.
fn relax(json: &mut Json) {
    const UNFIT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.');
    match json {
        Json::String(name) => {
            *name = utf8_percent_encode(name, UNFIT).to_string().replace('%', ESCAPE)
        }
        Json::Array(items) => items.iter_mut().for_each(relax),
        Json::Object(parts) => {
            parts.retain(|key, _| key != "default" && key != "aliases");
            let has_names = ["name", "namespace", "type", "items", "values", "symbols", "fields"];
            parts
                .iter_mut()
                .filter(|(key, _)| has_names.contains(&key.as_str()))
                .for_each(|(_, part)| relax(part));
        }
        _ => {}
    }
}

fn unescaped(name: &str) -> String {
    percent_decode_str(&name.replace(ESCAPE, "%")).decode_utf8_lossy().into_owned()
}

#[derive(Default)]
struct Compiler {
    /// `None` for a name that has been used, and not yet defined.
    nodes: Vec<Option<Node>>,
    named: HashMap<String, Id>,
}

impl Compiler {
    fn add(&mut self, schema: &Parsed) -> Id {
        let next = self.nodes.len();
        let id = schema
            .name()
            .map_or(next, |name| *self.named.entry(name.fullname(None)).or_insert(next));
        if id == next {
            self.nodes.push(None);
        }
        let node = match schema {
            Parsed::Ref { .. } => return id,
            Parsed::Null => Node::Null,
            Parsed::Boolean => Node::Bool,
            Parsed::Int => Node::Int,
            Parsed::Long => Node::Long,
            Parsed::Float => Node::Float,
            Parsed::Double => Node::Double,
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Node::String,
            Parsed::Bytes => Node::Bytes(None),
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) => Node::Bytes(Some(fixed.size)),
            Parsed::Uuid(UuidSchema::Bytes) => Node::Uuid(None),
            Parsed::Uuid(UuidSchema::Fixed(fixed)) => Node::Uuid(Some(fixed.size)),
            Parsed::Decimal(decimal) => {
                let size = match &decimal.inner {
                    InnerDecimalSchema::Bytes => None,
                    InnerDecimalSchema::Fixed(fixed) => Some(fixed.size),
                };
                Node::Decimal { precision: decimal.precision.into(), scale: decimal.scale, size }
            }
            Parsed::BigDecimal => Node::BigDecimal,
            Parsed::Date => Node::Date,
            Parsed::TimeMillis => Node::TimeOfDay(Unit::Millis),
            Parsed::TimeMicros => Node::TimeOfDay(Unit::Micros),
            Parsed::TimestampMillis => Node::Time { unit: Unit::Millis, is_utc: true },
            Parsed::TimestampMicros => Node::Time { unit: Unit::Micros, is_utc: true },
            Parsed::TimestampNanos => Node::Time { unit: Unit::Nanos, is_utc: true },
            Parsed::LocalTimestampMillis => Node::Time { unit: Unit::Millis, is_utc: false },
            Parsed::LocalTimestampMicros => Node::Time { unit: Unit::Micros, is_utc: false },
            Parsed::LocalTimestampNanos => Node::Time { unit: Unit::Nanos, is_utc: false },
            Parsed::Enum(it) => {
                Node::Enum { symbols: it.symbols.clone(), default: it.default.clone() }
            }
            Parsed::Array(array) => Node::Array(self.add(&array.items)),
            Parsed::Map(map) => Node::Map(self.add(&map.types)),
            Parsed::Union(union) => {
                Node::Union(union.variants().iter().map(|it| self.add(it)).collect())
            }
            Parsed::Record(record) => Node::Record {
                names: record.fields.iter().map(|field| field.name.clone()).collect(),
                fields: Vec::from_iter(record.fields.iter().map(|field| Field {
                    node: self.add(&field.schema),
                    aliases: field.aliases.clone(),
                    default: field.default.clone(),
                })),
            },
        };
        self.nodes[id] = Some(node);
        id
    }
}

/// The schema of a record with this name and these fields. Records in it are named by their paths.
pub(super) fn of_record(name: &str, fields: &[(String, Type)]) -> Json {
    let field = |(field, of): &(String, Type)| {
        let mut json = json!({"name": field, "type": of_type(&format!("{name}_{field}"), of)});
        json["default"] = match of {
            // So that the field can be added to a subject of a registry.
            Type::Optional(_) => Json::Null,
            Type::BlankIfAbsent(inner) => match **inner {
                Type::Bool => json!(false),
                Type::Text | Type::Bytes => json!(""),
                _ => json!(0),
            },
            _ => return json,
        };
        json
    };
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields.iter().map(field))})
}

fn of_type(name: &str, of: &Type) -> Json {
    match of {
        Type::Bool => json!("boolean"),
        Type::Signed(..=32) | Type::Unsigned(..=16) => json!("int"),
        Type::Signed(_) | Type::Unsigned(_) => json!("long"),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        Type::Text => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Time { unit, is_utc } => {
            let unit = match unit {
                Unit::Seconds | Unit::Millis => "millis",
                Unit::Micros => "micros",
                Unit::Nanos => "nanos",
            };
            let local = if *is_utc { "" } else { "local-" };
            json!({"type": "long", "logicalType": format!("{local}timestamp-{unit}")})
        }
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Optional(inner) => json!(["null", of_type(name, inner)]),
        Type::BlankIfAbsent(inner) => of_type(name, inner),
        Type::List(item) => json!({"type": "array", "items": of_type(name, item)}),
        Type::Map(_, value) => json!({"type": "map", "values": of_type(name, value)}),
        Type::Record(fields) => of_record(name, fields),
    }
}
