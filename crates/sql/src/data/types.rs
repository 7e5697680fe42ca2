//! Flink's logical types, and the Arrow type in which each travels.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, DataType, IntervalUnit, TimeUnit};

/// A SQL type. Every type is nullable.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub enum Type {
    /// That of a bare `NULL`, which fits any other.
    Null,
    /// `BOOLEAN`.
    Boolean,
    /// `TINYINT`.
    TinyInt,
    /// `SMALLINT`.
    SmallInt,
    /// `INT`.
    Int,
    /// `BIGINT`.
    BigInt,
    /// `FLOAT`.
    Float,
    /// `DOUBLE`.
    Double,
    /// With its precision and scale.
    Decimal(u8, u8),
    /// A cast to it pads with spaces.
    Char(u32),
    /// A cast to it cuts off.
    Varchar(u32),
    /// A cast to it pads with zeros.
    Binary(u32),
    /// A cast to it cuts off.
    Varbinary(u32),
    /// Days since 1970.
    Date,
    /// Milliseconds since midnight, with a precision.
    Time(u8),
    /// A reading of a clock, in milliseconds, microseconds or nanoseconds, as its precision needs.
    Timestamp(u8),
    /// An instant, in the same units.
    TimestampLtz(u8),
    /// Months.
    IntervalYearMonth,
    /// Milliseconds.
    IntervalDayTime,
    /// A list.
    Array(Arc<Type>),
    /// Pairs of an element and its count.
    Multiset(Arc<Type>),
    /// Pairs of a key and a value.
    Map(Arc<Type>, Arc<Type>),
    /// A list with one value for each field.
    Row(Arc<[Field]>),
}

/// A column, or a field of a `ROW`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub struct Field {
    /// Its name, in which case matters.
    pub name: String,
    /// Its type.
    pub ty: Type,
}

impl Field {
    /// A field of this name and type.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }

    pub(crate) fn arrow(&self) -> arrow_types::Field {
        arrow_types::Field::new(&self.name, self.ty.arrow(), true)
    }
}

impl Type {
    /// The length of `STRING` and `BYTES`.
    pub const LONGEST: u32 = i32::MAX as u32;
    /// `STRING`.
    pub const STRING: Self = Self::Varchar(Self::LONGEST);
    /// `BYTES`.
    pub const BYTES: Self = Self::Varbinary(Self::LONGEST);

    /// An array of this type.
    pub fn array(self) -> Self {
        Self::Array(self.into())
    }

    /// The Arrow type of its columns. Maps are lists of pairs, as Arrow's own take no null key.
    pub fn arrow(&self) -> DataType {
        let unit = |precision| match precision {
            0..=3 => TimeUnit::Millisecond,
            4..=6 => TimeUnit::Microsecond,
            _ => TimeUnit::Nanosecond,
        };
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::Char(_) | Self::Varchar(_) => DataType::Utf8View,
            Self::Binary(_) | Self::Varbinary(_) => DataType::BinaryView,
            Self::Date => DataType::Date32,
            Self::Time(_) => DataType::Time32(TimeUnit::Millisecond),
            Self::Timestamp(precision) => DataType::Timestamp(unit(*precision), None),
            Self::TimestampLtz(precision) => {
                DataType::Timestamp(unit(*precision), Some("+00:00".into()))
            }
            Self::IntervalYearMonth => DataType::Interval(IntervalUnit::YearMonth),
            Self::IntervalDayTime => DataType::Duration(TimeUnit::Millisecond),
            Self::Array(_) | Self::Multiset(_) | Self::Map(..) => {
                DataType::new_list(self.item().map_or(DataType::Null, |it| it.arrow()), true)
            }
            Self::Row(fields) => DataType::Struct(fields.iter().map(Field::arrow).collect()),
        }
    }

    /// The type that holds the values of a foreign Arrow column, if there is one.
    pub(crate) fn of_arrow(data_type: &DataType) -> Option<Self> {
        use DataType as A;
        Some(match data_type {
            A::Boolean => Self::Boolean,
            A::Int8 => Self::TinyInt,
            A::Int16 | A::UInt8 => Self::SmallInt,
            A::Int32 | A::UInt16 => Self::Int,
            A::Int64 | A::UInt32 => Self::BigInt,
            A::UInt64 => Self::Decimal(20, 0),
            A::Float16 | A::Float32 => Self::Float,
            A::Float64 => Self::Double,
            A::Decimal32(precision, scale)
            | A::Decimal64(precision, scale)
            | A::Decimal128(precision, scale) => {
                Self::Decimal(*precision, (*scale).try_into().ok()?)
            }
            A::Null | A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::STRING,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::BYTES,
            A::Date32 | A::Date64 => Self::Date,
            A::Time32(_) | A::Time64(_) => Self::Time(3),
            A::Timestamp(unit, zone) => {
                let precision = match unit {
                    TimeUnit::Second | TimeUnit::Millisecond => 3,
                    TimeUnit::Microsecond => 6,
                    TimeUnit::Nanosecond => 9,
                };
                if zone.is_some() {
                    Self::TimestampLtz(precision)
                } else {
                    Self::Timestamp(precision)
                }
            }
            A::Dictionary(_, values) => Self::of_arrow(values)?,
            A::List(item) | A::LargeList(item) | A::FixedSizeList(item, _) => {
                Self::of_arrow(item.data_type())?.array()
            }
            A::Map(entries, _) => match Self::of_arrow(entries.data_type())? {
                Self::Row(pair) => Self::Map(pair[0].ty.clone().into(), pair[1].ty.clone().into()),
                _ => return None,
            },
            A::Struct(fields) => {
                let fields = fields.iter();
                let fields =
                    fields.map(|it| Some(Field::new(it.name(), Self::of_arrow(it.data_type())?)));
                Self::Row(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// The types of the keys and values of a map, or of a multiset's elements and counts.
    pub(crate) fn entry(&self) -> Option<(&Self, &Self)> {
        match self {
            Self::Map(key, value) => Some((key, value)),
            Self::Multiset(element) => Some((element, &Self::Int)),
            _ => None,
        }
    }

    /// The type of the items in the list that a collection's value is.
    pub(crate) fn item(&self) -> Option<Self> {
        if let Self::Array(element) = self {
            return Some(Self::clone(element));
        }
        let (key, value) = self.entry()?;
        Some(Self::Row([Field::new("key", key.clone()), Field::new("value", value.clone())].into()))
    }

    /// The width of an integer type.
    pub(crate) fn bits(&self) -> Option<u32> {
        match self {
            Self::TinyInt => Some(8),
            Self::SmallInt => Some(16),
            Self::Int => Some(32),
            Self::BigInt => Some(64),
            _ => None,
        }
    }

    /// The precision and scale of a decimal, or of the decimal that holds an integer type.
    pub(crate) fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::TinyInt => Some((3, 0)),
            Self::SmallInt => Some((5, 0)),
            Self::Int => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((*precision, *scale)),
            _ => None,
        }
    }

    pub(crate) fn scale(&self) -> u8 {
        self.digits().map_or(0, |(_, scale)| scale)
    }

    pub(crate) fn is_integer(&self) -> bool {
        self.bits().is_some()
    }

    pub(crate) fn is_approximate(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub(crate) fn is_numeric(&self) -> bool {
        self.digits().is_some() || self.is_approximate()
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Char(_) | Self::Varchar(_))
    }

    pub(crate) fn is_binary(&self) -> bool {
        matches!(self, Self::Binary(_) | Self::Varbinary(_))
    }

    pub(crate) fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp(_) | Self::TimestampLtz(_))
    }

    pub(crate) fn is_temporal(&self) -> bool {
        self.is_timestamp() || matches!(self, Self::Date | Self::Time(_))
    }

    pub(crate) fn is_interval(&self) -> bool {
        matches!(self, Self::IntervalYearMonth | Self::IntervalDayTime)
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Multiset(_) | Self::Map(..) | Self::Row(_))
    }
}

/// A name as SQL spells it.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// As Flink prints it, and as DDL takes it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::TinyInt => f.write_str("TINYINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Int => f.write_str("INT"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::Varchar(Self::LONGEST) => f.write_str("STRING"),
            Self::Varchar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::Varbinary(Self::LONGEST) => f.write_str("BYTES"),
            Self::Varbinary(length) => write!(f, "VARBINARY({length})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp(precision) => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampLtz(precision) => write!(f, "TIMESTAMP_LTZ({precision})"),
            Self::IntervalYearMonth => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::IntervalDayTime => f.write_str("INTERVAL DAY TO SECOND"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                let fields = fields.iter().map(|it| format!("{} {}", quoted(&it.name), it.ty));
                write!(f, "ROW<{}>", Vec::from_iter(fields).join(", "))
            }
        }
    }
}
