//! The connector `datagen`.

use std::ops::RangeInclusive;

use chainring_connectors::Generator;
use fastrand::Rng;

use super::{Connector, Options, Scan, TableSource, specs};
use crate::catalog::Table;
use crate::data::decimal::{Decimal, Rounding};
use crate::data::time::{self, MILLI};
use crate::data::{ChunkBuilder, Field, RowKind, Type, Value};
use crate::functions::{Context, converter};
use crate::{Error, Result};

pub struct Datagen;

/// Makes a value from the row's number, and from chance.
type Make = Box<dyn Fn(u64, &mut Rng) -> Value<'static> + Send + Sync>;

impl Connector for Datagen {
    fn check(&self, table: &Table) -> Result {
        let is_stray = |key: &&str| {
            key.strip_prefix("fields.")
                .is_some_and(|rest| !table.names().any(|it| rest.starts_with(&format!("{it}."))))
        };
        match table.options.keys().find(is_stray) {
            Some(key) => Err(table.options.locate(key, Error::new("the table has no such column"))),
            None => table.options.allow(&[("", specs::DATAGEN)]),
        }
    }

    fn source(&self, Scan { table, columns, settings }: &Scan<'_>) -> Result<TableSource> {
        super::formats::refuse_metadata(table, columns, &[])?;
        let mut fields = Fields {
            options: &table.options,
            context: &settings.context,
            rows: table.options.parsed("number-of-rows")?,
        };
        let all = table
            .columns
            .iter()
            .map(|column| &column.field)
            .enumerate()
            .filter(|(index, _)| table.physical().contains(index));
        let mut makers = all
            .map(|(index, field)| Ok((index, fields.maker(&field.name, &field.ty)?)))
            .collect::<Result<Vec<_>>>()?;
        makers.retain(|(index, _)| columns.contains(index));
        let rate = table.options.read("rows-per-second", "a positive number", |it| {
            it.parse().ok().filter(|rate: &f64| *rate > 0.0)
        })?;
        let (types, seed) = (
            Vec::from_iter(table.fields(columns).iter().map(|it| it.ty.arrow())),
            fastrand::u64(..),
        );
        let numbers = Generator::new(fields.rows.unwrap_or(u64::MAX), |number| number)
            .rate(rate.unwrap_or(10_000.0));
        let source = TableSource::new("datagen", numbers, usize::MAX, move |numbers: Vec<u64>| {
            let mut chunk = ChunkBuilder::new(&types, numbers.len());
            for number in numbers {
                let mut chance =
                    Rng::with_seed(seed ^ xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()));
                chunk.push(
                    RowKind::Insert,
                    makers.iter().map(|(_, make)| make(number, &mut chance)),
                );
            }
            Ok(chunk.finish())
        });
        Ok(TableSource { is_bounded: fields.rows.is_some(), ..source })
    }
}

struct Fields<'a> {
    options: &'a Options,
    context: &'a Context,
    /// How many rows the options and the sequences so far allow.
    rows: Option<u64>,
}

impl Fields<'_> {
    fn maker(&mut self, path: &str, ty: &Type) -> Result<Make> {
        let key = |option: &str| format!("fields.{path}.{option}");
        let nulls = self.options.read(&key("null-rate"), "from 0 to 1", |it| {
            it.parse().ok().filter(|rate| (0.0..=1.0).contains(rate))
        })?;
        let make = match self.options.choice(&key("kind"), &["random", "sequence"])? {
            Some("sequence") => self.sequence(path, ty)?,
            _ => self.random(path, ty)?,
        };
        let Some(nulls): Option<f64> = nulls else { return Ok(make) };
        Ok(Box::new(
            move |number, chance| {
                if chance.f64() < nulls { Value::Null } else { make(number, chance) }
            },
        ))
    }

    fn sequence(&mut self, path: &str, ty: &Type) -> Result<Make> {
        let bound = |name| self.options.parsed::<i64>(&format!("fields.{path}.{name}"));
        let convert = converter(
            &Type::BigInt,
            ty,
            &Context { overflow: crate::functions::Overflow::Error, ..self.context.clone() },
        );
        let (Some(start), Some(end), Some(convert)) = (bound("start")?, bound("end")?, convert)
        else {
            return Err(Error::new(format_args!(
                "the sequence `{path}` needs a start and an end, and must be a number or text"
            )));
        };
        if start > end || [start, end].iter().any(|it| convert(&(*it).into()).is_err()) {
            return Err(Error::new(format_args!("the sequence `{path}` must rise, and fit {ty}")));
        }
        self.rows = Some(self.rows.unwrap_or(u64::MAX).min(end.abs_diff(start).saturating_add(1)));
        Ok(Box::new(move |number, _| {
            convert(&start.wrapping_add_unsigned(number).into())
                .map_or(Value::Null, Value::into_owned)
        }))
    }

    /// Of digits, for a number with this scale.
    fn range(
        &self,
        path: &str,
        scale: u8,
        widest: RangeInclusive<i128>,
    ) -> Result<RangeInclusive<i128>> {
        let bound = |name| {
            let read = |text: &str| {
                Decimal::parse(text, scale.into())?
                    .rescale(scale.into(), Rounding::Down)
                    .filter(|it| widest.contains(it))
            };
            self.options.read(
                &format!("fields.{path}.{name}"),
                "a number of the column's type",
                read,
            )
        };
        let range =
            bound("min")?.unwrap_or(*widest.start())..=bound("max")?.unwrap_or(*widest.end());
        if range.is_empty() {
            Err(Error::new(format_args!("the min of `{path}` is above its max")))
        } else {
            Ok(range)
        }
    }

    fn random(&mut self, path: &str, ty: &Type) -> Result<Make> {
        let (key, ty) = (|option: &str| format!("fields.{path}.{option}"), ty.clone());
        let longest = match ty {
            Type::Varchar(Type::LONGEST) | Type::Varbinary(Type::LONGEST) => 100,
            Type::Char(length)
            | Type::Varchar(length)
            | Type::Binary(length)
            | Type::Varbinary(length) => length.min(1 << 16) as u16,
            _ => 3,
        };
        let longest = usize::from(self.options.parsed(&key("length"))?.unwrap_or(longest));
        let lengths =
            if self.options.is_set(&key("var-len"))? { longest.min(1) } else { longest }..=longest;
        Ok(match &ty {
            Type::Boolean => Box::new(|_, chance| chance.bool().into()),
            _ if let Some(bits) = ty.bits() => {
                let range = self.range(path, 0, -1 << (bits - 1)..=(1 << (bits - 1)) - 1)?;
                Box::new(move |_, chance| (chance.i128(range.clone()) as i64).into())
            }
            Type::Decimal(precision, scale) => {
                let largest = 10_i128.pow((*precision).into()) - 1;
                let lowest = if self.options.has(&key("min")) { -largest } else { 0 };
                let range = self.range(path, *scale, lowest..=largest)?;
                Box::new(move |_, chance| Value::Decimal(chance.i128(range.clone())))
            }
            Type::Float | Type::Double => {
                let low = self.options.parsed(&key("min"))?.unwrap_or(0.0);
                let high = self.options.parsed(&key("max"))?.unwrap_or(if ty == Type::Float {
                    f32::MAX.into()
                } else {
                    f64::MAX
                });
                Box::new(move |_, chance| (low + (high - low) * chance.f64()).into())
            }
            _ if ty.is_text() => Box::new(move |_, chance| {
                String::from_iter((0..chance.usize(lengths.clone())).map(|_| chance.digit(16)))
                    .into()
            }),
            _ if ty.is_binary() => Box::new(move |_, chance| {
                Vec::from_iter((0..chance.usize(lengths.clone())).map(|_| chance.u8(..))).into()
            }),
            _ if ty.is_temporal() => {
                let (past, zone) = (
                    self.options.duration(&key("max-past"))?.unwrap_or_default().as_millis()
                        as i128,
                    self.context.zone.clone(),
                );
                Box::new(move |_, chance| {
                    let instant =
                        jiff::Timestamp::now().as_nanosecond() - chance.i128(0..=past) * MILLI;
                    time::value_of(
                        if let Type::TimestampLtz(_) = ty { instant } else { zone.local(instant) },
                        &ty,
                    )
                    .unwrap_or_default()
                })
            }
            Type::Row(fields) => {
                let fields = fields
                    .iter()
                    .map(|Field { name, ty }| self.maker(&format!("{path}.{name}"), ty))
                    .collect::<Result<Vec<_>>>()?;
                Box::new(move |number, chance| {
                    fields.iter().map(|make| make(number, chance)).collect()
                })
            }
            Type::Array(element) => {
                let element = self.maker(&format!("{path}.element"), element)?;
                Box::new(move |number, chance| {
                    (0..longest).map(|_| element(number, chance)).collect()
                })
            }
            Type::Map(key, value) => {
                let (key, value) = (
                    self.maker(&format!("{path}.key"), key)?,
                    self.maker(&format!("{path}.value"), value)?,
                );
                Box::new(move |number, chance| {
                    Value::map((0..longest).map(|_| (key(number, chance), value(number, chance))))
                })
            }
            _ => return Err(Error::new(format_args!("datagen cannot make values of {ty}"))),
        })
    }
}
