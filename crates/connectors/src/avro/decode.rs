//! From Avro's binary encoding to a value. It borrows its text, and trusts no length.

use super::schema::{Id, Node, Schema};
use crate::value::{Time, Value, ValueError};

type Result<T> = std::result::Result<T, ValueError>;

const DEEPEST: usize = 64;

/// A null takes no bytes, so the bytes alone do not bound the number of values.
const VALUES_FOR_FREE: usize = 1 << 16;

pub(super) struct Decoder<'a> {
    pub rest: &'a [u8],
    values_left: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, values_left: VALUES_FOR_FREE + 4 * bytes.len() }
    }

    pub fn datum(&mut self, schema: &'a Schema) -> Result<Value<'a>> {
        self.value(schema, schema.root, 0)
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64> {
        let mut zigzag = 0_u64;
        for (at, byte) in self.rest.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7F) << (7 * at);
            if *byte < 0x80 {
                self.rest = &self.rest[at + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(ValueError::new("a number has no end"))
    }

    fn int(&mut self) -> Result<i32> {
        self.long()?.try_into().map_err(|_| ValueError::new("an int has more than 32 bits"))
    }

    /// So many bytes, or as many as the data says.
    #[inline]
    pub fn bytes(&mut self, size: Option<usize>) -> Result<&'a [u8]> {
        let claimed = size.map_or_else(|| self.long(), |size| Ok(size as i64))?;
        let taken = usize::try_from(claimed).ok().and_then(|size| self.rest.split_off(..size));
        taken.ok_or_else(|| {
            ValueError::new(format_args!(
                "it claims {claimed} bytes, and {} are left",
                self.rest.len()
            ))
        })
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(Some(N))?.try_into().expect("it has that length"))
    }

    /// Text that is not UTF-8 is an error only for a type that asks for it.
    #[inline]
    fn text(&mut self) -> Result<Value<'a>> {
        let bytes = self.bytes(None)?;
        Ok(str::from_utf8(bytes)
            .map_or(Value::Bytes(bytes.into()), |text| Value::Text(text.into())))
    }

    /// The items of an array or a map.
    pub fn items<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(items);
            } else if count < 0 {
                self.long()?;
            }
            if count.unsigned_abs() > self.values_left as u64 {
                return Err(ValueError::new(format_args!(
                    "it claims {} items",
                    count.unsigned_abs()
                )));
            }
            for _ in 0..count.unsigned_abs() {
                items.push(item(self)?);
            }
        }
    }

    fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T> {
        let index = self.long()?;
        let choice = usize::try_from(index).ok().and_then(|index| choices.get(index));
        choice.ok_or_else(|| ValueError::new(format_args!("the schema has no choice {index}")))
    }

    fn value(&mut self, schema: &'a Schema, id: Id, depth: usize) -> Result<Value<'a>> {
        if depth > DEEPEST || self.values_left == 0 {
            return Err(ValueError::new("it is nested too deeply, or has too many empty values"));
        }
        self.values_left -= 1;
        Ok(match &schema.nodes[id] {
            Node::Null => Value::Null,
            Node::Bool => match self.array()? {
                [byte @ (0 | 1)] => Value::Bool(byte == 1),
                [byte] => return Err(ValueError::new(format_args!("{byte} is not a bool"))),
            },
            Node::Int => Value::Signed(self.int()?.into(), 32),
            Node::Long => Value::Signed(self.long()?, 64),
            Node::Float => Value::Float(f32::from_le_bytes(self.array()?)),
            Node::Double => Value::Double(f64::from_le_bytes(self.array()?)),
            Node::String => self.text()?,
            Node::Bytes(size) => Value::Bytes(self.bytes(*size)?.into()),
            Node::Uuid(size) => Value::uuid(self.bytes(*size)?),
            Node::Decimal { scale, size, .. } => {
                Value::decimal_of_bytes(self.bytes(*size)?, *scale as i64)?
            }
            Node::BigDecimal => {
                let mut inner = Decoder::new(self.bytes(None)?);
                Value::decimal_of_bytes(inner.bytes(None)?, inner.long()?)?
            }
            Node::Date => Value::Date(self.int()?),
            Node::TimeOfDay(unit) => Value::TimeOfDay(self.long()?.saturating_mul(*unit as i64)),
            &Node::Time { unit, is_utc } => Value::Time(Time { count: self.long()?, unit, is_utc }),
            Node::Enum { symbols, .. } => Value::Text(self.choice(symbols)?.into()),
            Node::Array(item) => Value::List(self.items(|it| it.value(schema, *item, depth + 1))?),
            Node::Map(value) => {
                Value::Map(self.items(|it| Ok((it.text()?, it.value(schema, *value, depth + 1)?)))?)
            }
            Node::Union(branches) => {
                let branch = *self.choice(branches)?;
                self.value(schema, branch, depth + 1)?
            }
            Node::Record { names, fields } => {
                let mut values = Vec::with_capacity(fields.len());
                for (name, field) in names.iter().zip(fields) {
                    let value = self.value(schema, field.node, depth + 1);
                    values.push((&**name, value.map_err(|error| error.within(name))?));
                }
                Value::Record(values)
            }
        })
    }
}
