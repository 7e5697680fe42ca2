//! From a value to Avro's binary encoding.

use super::schema::{Id, Node, Schema};
use crate::value::{Value, ValueError};

type Result = std::result::Result<(), ValueError>;

pub(super) fn long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub(super) fn bytes(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn sized(value: &[u8], size: Option<usize>, out: &mut Vec<u8>) -> Result {
    match size {
        None => bytes(value, out),
        Some(size) if size == value.len() => out.extend_from_slice(value),
        Some(size) => {
            return Err(ValueError::new(format_args!(
                "it has {} bytes, and not {size}",
                value.len()
            )));
        }
    }
    Ok(())
}

fn write_items<T>(
    items: &[T],
    out: &mut Vec<u8>,
    write: impl Fn(&T, &mut Vec<u8>) -> Result,
) -> Result {
    if !items.is_empty() {
        long(items.len() as i64, out);
        items.iter().try_for_each(|item| write(item, out))?;
    }
    long(0, out);
    Ok(())
}

impl Schema {
    /// Appends a record, without the fields that are `spare`.
    pub(super) fn encode(&self, record: &Value, spare: &[String], out: &mut Vec<u8>) -> Result {
        self.write(record, self.root, spare, out)
    }

    fn write(&self, value: &Value, id: Id, spare: &[String], out: &mut Vec<u8>) -> Result {
        match (&self.nodes[id], value) {
            (Node::Null, Value::Null) => {}
            (Node::Null, _) => return Err(value.misfit("null")),
            (Node::Bool, _) => out.push(value.as_bool()?.into()),
            (Node::Int, _) => long(value.as_integer::<i32>()?.into(), out),
            (Node::Long, _) => long(value.as_integer()?, out),
            (Node::Float, _) => out.extend(value.as_float()?.to_le_bytes()),
            (Node::Double, _) => out.extend(value.as_double()?.to_le_bytes()),
            (Node::String, _) => bytes(value.as_text()?.as_bytes(), out),
            (Node::Bytes(size), _) => sized(&value.as_bytes()?, *size, out)?,
            (Node::Uuid(size), _) => sized(&value.as_uuid()?, *size, out)?,
            (&Node::Decimal { precision, scale, size }, _) => {
                let [precision, scale] = [precision, scale].map(|it| it.min(255) as u8);
                let unscaled = value.as_decimal(precision, scale)?;
                let shortest = num_bigint::BigInt::from(unscaled).to_signed_bytes_be();
                let padding = size.unwrap_or(0).saturating_sub(shortest.len());
                sized(&[vec![(unscaled >> 127) as u8; padding], shortest].concat(), size, out)?;
            }
            (Node::BigDecimal, _) => return Err(ValueError::new("a big-decimal can only be read")),
            (Node::Date, _) => long(value.as_date()?.into(), out),
            (Node::TimeOfDay(unit), _) => long(value.as_time_of_day(*unit)?, out),
            (Node::Time { unit, .. }, _) => long(value.as_time(*unit)?, out),
            (Node::Enum { symbols, .. }, _) => {
                let text = value.as_text()?;
                let index = symbols.iter().position(|symbol| symbol == text);
                long(index.ok_or_else(|| value.misfit("a symbol of the enum"))? as i64, out);
            }
            (Node::Array(item), Value::List(items)) => {
                write_items(items, out, |value, out| self.write(value, *item, &[], out))?;
            }
            (Node::Array(_), _) => return Err(value.misfit("a list")),
            (Node::Map(node), Value::Map(entries)) => {
                write_items(entries, out, |(key, value), out| {
                    match key.as_text() {
                        Ok(text) => bytes(text.as_bytes(), out),
                        Err(_) => bytes(key.as_integer::<i128>()?.to_string().as_bytes(), out),
                    }
                    self.write(value, *node, &[], out)
                })?
            }
            (Node::Map(_), _) => return Err(value.misfit("a map")),
            (Node::Union(branches), _) => self.union(value, branches, spare, out)?,
            (Node::Record { names, fields }, _) => {
                value.for_fields(names, spare, |at, value| {
                    let node = fields[at].node;
                    match (value, &fields[at].default, &self.nodes[node]) {
                        (Some(value), ..) => self.write(value, node, &[], out),
                        (None, Some(json), _) => {
                            self.write(&self.default(json, node)?, node, &[], out)
                        }
                        // As `skip_serializing_if` leaves out an empty one.
                        (None, None, Node::Array(_) | Node::Map(_)) => {
                            long(0, out);
                            Ok(())
                        }
                        (None, ..) => self
                            .write(&Value::Null, node, &[], out)
                            .map_err(|_| ValueError::absent()),
                    }
                })?
            }
        }
        Ok(())
    }

    /// Takes the first branch of the value's own kind that it fits, or else the first of any kind.
    fn union(&self, value: &Value, branches: &[Id], spare: &[String], out: &mut Vec<u8>) -> Result {
        let (start, mut first_error) = (out.len(), None);
        let of_kind = |is_alike| {
            let numbered = branches.iter().enumerate();
            numbered.filter(move |(_, id)| self.nodes[**id].is_kind_of(value) == is_alike)
        };
        for (index, id) in of_kind(true).chain(of_kind(false)) {
            long(index as i64, out);
            match self.write(value, *id, spare, out) {
                Ok(()) => return Ok(()),
                Err(_) if matches!(self.nodes[*id], Node::Null) => {}
                Err(error) => _ = first_error.get_or_insert(error),
            }
            out.truncate(start);
        }
        Err(first_error.unwrap_or_else(|| value.misfit("null")))
    }
}
