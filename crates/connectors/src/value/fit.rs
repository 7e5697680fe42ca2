//! A value as the type that a column has, or an error if that would change it.

use std::borrow::Cow;

use super::time::{self, NANOS_PER_DAY};
use super::{Unit, Value, ValueError};
use crate::message::Excerpt;

type Result<T> = std::result::Result<T, ValueError>;

impl ValueError {
    pub fn absent() -> Self {
        Self::new("the record leaves it out, but its column cannot be null")
    }
}

impl<'a> Value<'a> {
    /// A UUID as text, if it has the bytes of one.
    #[cfg(feature = "avro")]
    pub fn uuid(bytes: &'a [u8]) -> Self {
        uuid::Uuid::from_slice(bytes)
            .map_or(Self::Bytes(bytes.into()), |it| Self::Text(it.to_string().into()))
    }

    #[cold]
    pub fn misfit(&self, wanted: &str) -> ValueError {
        match self.as_text() {
            Ok(text) => ValueError::new(format_args!("{} is not {wanted}", Excerpt(text))),
            Err(_) => ValueError::new(format_args!("it is {}, and not {wanted}", self.kind())),
        }
    }

    #[inline]
    pub fn as_bool(&self) -> Result<bool> {
        match self {
            Self::Bool(truth) => Ok(*truth),
            Self::Untyped(text) if let Ok(truth) = text.parse() => Ok(truth),
            _ => Err(self.misfit("a bool")),
        }
    }

    #[inline]
    pub fn as_integer<N: TryFrom<i128>>(&self) -> Result<N> {
        let number = match self {
            Self::Signed(number, _) => i128::from(*number),
            Self::Unsigned(number, _) => i128::from(*number),
            Self::Time(time) if time.unit == Unit::Millis => time.count.into(),
            Self::Decimal(text) if let Ok(number) = text.parse() => number,
            Self::Untyped(text) if let Ok(number) = text.parse() => number,
            _ => return Err(self.misfit("an integer")),
        };
        number.try_into().map_err(|_| {
            ValueError::new(format_args!(
                "{number} does not fit the column, which is {}",
                std::any::type_name::<N>()
            ))
        })
    }

    #[inline]
    pub fn as_double(&self) -> Result<f64> {
        const EXACT: u64 = 1 << f64::MANTISSA_DIGITS;
        match *self {
            Self::Double(number) => Ok(number),
            Self::Float(number) => Ok(number.into()),
            Self::Signed(number, _) if number.unsigned_abs() <= EXACT => Ok(number as f64),
            Self::Unsigned(number, _) if number <= EXACT => Ok(number as f64),
            Self::Untyped(text) if let Ok(number) = text.parse() => Ok(number),
            _ => Err(self.misfit("a float")),
        }
    }

    /// A double fits if its shortest digits are those of the float.
    pub fn as_float(&self) -> Result<f32> {
        let double = self.as_double()?;
        let float = double as f32;
        match f64::from(float) == double || float.to_string() == double.to_string() {
            true => Ok(float),
            false => Err(ValueError::new(format_args!("{double} has too many digits for an f32"))),
        }
    }

    #[inline]
    pub fn as_text(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Decimal(text) => Ok(text),
            Self::Untyped(text) => Ok(text),
            _ => Err(ValueError::new(format_args!("it is {}, and not text", self.kind()))),
        }
    }

    pub fn as_bytes(&self) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::Bytes(bytes) => Ok(Cow::Borrowed(bytes)),
            Self::Text(text) => Ok(text.as_bytes().into()),
            Self::List(items) => items.iter().map(Self::as_integer::<u8>).collect(),
            _ => Err(self.misfit("bytes")),
        }
    }

    pub fn as_uuid(&self) -> Result<[u8; 16]> {
        let parsed = self.as_text().ok().and_then(|text| uuid::Uuid::try_parse(text).ok());
        parsed.map(uuid::Uuid::into_bytes).ok_or_else(|| self.misfit("a UUID"))
    }

    /// Its count of `unit` since 1970.
    #[inline]
    pub fn as_time(&self, unit: Unit) -> Result<i64> {
        match self {
            Self::Time(time) if time.unit == unit => Ok(time.count),
            Self::Signed(..) | Self::Unsigned(..) if unit == Unit::Millis => self.as_integer(),
            _ => self.count(self.nanos(), unit as i128, "a time"),
        }
    }

    /// Its days since 1970.
    pub fn as_date(&self) -> Result<i32> {
        self.count(self.nanos(), NANOS_PER_DAY, "a date")
    }

    /// Its count of `unit` since midnight.
    pub fn as_time_of_day<N: TryFrom<i128>>(&self, unit: Unit) -> Result<N> {
        let time = self.as_text().ok().and_then(|text| text.parse().ok());
        let nanos = time.map(|time| jiff::civil::Time::midnight().duration_until(time).as_nanos());
        let nanos = if let Self::TimeOfDay(nanos) = self { Some((*nanos).into()) } else { nanos };
        self.count(nanos, unit as i128, "a time of day")
    }

    fn nanos(&self) -> Option<i128> {
        match self {
            Self::Time(time) => Some(time.nanos()),
            Self::Date(days) => Some(i128::from(*days) * NANOS_PER_DAY),
            _ => time::parse(self.as_text().ok()?),
        }
    }

    fn count<N: TryFrom<i128>>(&self, nanos: Option<i128>, unit: i128, what: &str) -> Result<N> {
        let nanos = nanos.ok_or_else(|| self.misfit(what))?;
        let count = N::try_from(nanos / unit).ok().filter(|_| nanos % unit == 0);
        count.ok_or_else(|| {
            self.misfit(&format!(
                "{what} in the range and the unit of its column; see the sink's `time_unit`"
            ))
        })
    }

    /// Its digits without the point, with `scale` of them after it.
    pub fn as_decimal(&self, precision: u8, scale: u8) -> Result<i128> {
        let text: Cow<str> = match self {
            Self::Signed(..) | Self::Unsigned(..) => self.as_integer::<i128>()?.to_string().into(),
            Self::Float(number) => number.to_string().into(),
            Self::Double(number) => number.to_string().into(),
            _ => self.as_text().map_err(|_| self.misfit("a decimal"))?.into(),
        };
        let fits =
            |unscaled: &i128| unscaled.unsigned_abs() < 10_u128.pow(precision.min(38).into());
        unscaled(&text, scale.into()).filter(fits).ok_or_else(|| {
            ValueError::new(format_args!(
                "{} does not fit DECIMAL({precision}, {scale}); round it before the sink, or give \
                 the sink's `decimal` more digits",
                Excerpt(&text)
            ))
        })
    }

    /// Calls `take` with the position and the value of each of `names`, in their order. A value is
    /// `None` if it is absent. It fails if a field has no name there, unless it is one of `spare`.
    #[inline]
    pub fn for_fields(
        &self,
        names: &[String],
        spare: &[String],
        mut take: impl FnMut(usize, Option<&Self>) -> Result<()>,
    ) -> Result<()> {
        let mut take = |at: usize, value| take(at, value).map_err(|error| error.within(&names[at]));
        match self {
            Self::Record(fields) => {
                let given = fields.iter().filter(|(_, value)| !matches!(value, Self::Skipped));
                by_name(given.map(|(name, value)| (*name, value)), names, spare, take)
            }
            Self::Map(entries) => {
                let named = entries.iter().map(|(key, value)| Ok((key.as_text()?, value)));
                by_name(named.collect::<Result<Vec<_>>>()?.into_iter(), names, spare, take)
            }
            Self::List(items) if items.len() == names.len() => {
                items.iter().enumerate().try_for_each(|(at, item)| take(at, Some(item)))
            }
            // A variant that has no data, of an enum in which others have.
            Self::Text(variant) if names.iter().any(|name| name == variant) => {
                by_name([(&**variant, &Self::Bool(true))].into_iter(), names, spare, take)
            }
            _ => Err(self.misfit("a struct")),
        }
    }
}

#[inline]
fn by_name<'v, V: 'v>(
    fields: impl Iterator<Item = (&'v str, &'v V)> + Clone,
    names: &[String],
    spare: &[String],
    mut take: impl FnMut(usize, Option<&'v V>) -> Result<()>,
) -> Result<()> {
    let fields = fields.filter(|(name, _)| !spare.iter().any(|spare| spare == name));
    // Mostly they come in the order of the names.
    let mut rest = fields.clone().peekable();
    for (at, name) in names.iter().enumerate() {
        let is_it = |field: &(&str, _)| field.0 == name;
        take(at, rest.next_if(is_it).or_else(|| fields.clone().find(is_it)).map(|(_, it)| it))?;
    }
    match rest.find(|(field, _)| !names.iter().any(|name| name == field)) {
        Some((field, _)) => Err(ValueError::new("the schema has no place for it").within(field)),
        None => Ok(()),
    }
}

/// The digits of `text` × 10^`scale`, if that is a whole number.
fn unscaled(text: &str, scale: i32) -> Option<i128> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = fraction.trim_end_matches('0');
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let shift = scale + i32::from(exponent.parse::<i16>().ok()?) - fraction.len() as i32;
    let power = 10_i128.checked_pow(shift.unsigned_abs())?;
    if shift >= 0 {
        digits.checked_mul(power)
    } else {
        (digits % power == 0).then(|| digits / power)
    }
}
