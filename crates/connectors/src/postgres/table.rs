//! What the catalog says of the table.

use tokio_postgres::types::{self, Type};
use tokio_postgres::{Error, Row, Transaction};

use super::statements::table_name;

/// A domain counts as the type under it.
const COLUMNS: &str = "
    SELECT a.attname::text, format_type(a.atttypid, a.atttypmod),
           coalesce(nullif(t.typbasetype, 0), t.oid), t.typcategory = 'A',
           greatest(a.atttypmod, t.typtypmod), a.attnotnull OR t.typnotnull,
           a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";

const TABLES: &str = "
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE n.nspname || '.' END || c.relname
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$)'
    ORDER BY 1";

/// The table's name would not identify it: it depends on the search path, and can be changed.
const IDENTITY: &str = "SELECT current_database() || '/' || to_regclass($1)::oid";

pub(super) struct Table {
    /// Its database and its OID, which a standby shares.
    pub identity: String,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Column {
    pub name: String,
    pub type_name: String,
    pub kind: Kind,
    /// That of an array's elements.
    pub element: Kind,
    pub not_null: bool,
    pub has_default: bool,
}

/// Which values a column takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Bool,
    /// With its greatest value.
    Integer(i64),
    Real,
    Double,
    /// With the magnitude from which a number rounds to too many digits.
    Numeric(f64),
    /// With the most characters that it holds.
    Text(usize),
    Time,
    Uuid,
    Json,
    Bytes,
    Array,
    /// It takes text, which only the server can judge.
    Other,
}

impl Kind {
    /// Whether a number is within its range. The server also refuses one that would become zero.
    #[inline]
    pub fn holds(self, number: f64) -> bool {
        match self {
            Self::Real if number.is_finite() && number != 0.0 => {
                (number as f32).is_finite() && number as f32 != 0.0
            }
            Self::Numeric(bound) => number.is_nan() || number.abs() <= bound,
            _ => true,
        }
    }
}

/// The table, or else the names of the tables that there are.
pub(super) async fn look_up(
    transaction: &Transaction<'_>,
    table: &str,
) -> Result<Result<Table, Vec<String>>, Error> {
    let name = table_name(table);
    let columns = transaction.query_typed(COLUMNS, &[(&name, Type::TEXT)]).await?;
    if columns.is_empty() {
        let tables = transaction.query_typed(TABLES, &[]).await?;
        return tables.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>().map(Err);
    }
    let identity =
        transaction.query_typed(IDENTITY, &[(&name, Type::TEXT)]).await?[0].try_get(0)?;
    Ok(Ok(Table { identity, columns: columns.iter().map(column).collect::<Result<_, _>>()? }))
}

fn column(row: &Row) -> Result<Column, Error> {
    // The catalog stores the type modifier plus 4, or -1 if there is none.
    let modifier = usize::try_from(row.try_get::<_, i32>(4)? - 4).ok();
    let sql_type = Type::from_oid(row.try_get(2)?);
    let element = match sql_type.as_ref().map(Type::kind) {
        Some(types::Kind::Array(element)) => kind_of(Some(element.clone()), modifier),
        _ => Kind::Other,
    };
    Ok(Column {
        name: row.try_get(0)?,
        type_name: row.try_get(1)?,
        kind: if row.try_get(3)? { Kind::Array } else { kind_of(sql_type, modifier) },
        element,
        not_null: row.try_get(5)?,
        has_default: row.try_get(6)?,
    })
}

fn kind_of(sql_type: Option<Type>, modifier: Option<usize>) -> Kind {
    match sql_type {
        Some(Type::BOOL) => Kind::Bool,
        Some(Type::INT2) => Kind::Integer(i16::MAX.into()),
        Some(Type::INT4) => Kind::Integer(i32::MAX.into()),
        Some(Type::INT8) => Kind::Integer(i64::MAX),
        Some(Type::FLOAT4) => Kind::Real,
        Some(Type::FLOAT8) => Kind::Double,
        Some(Type::NUMERIC) => Kind::Numeric(modifier.map_or(f64::INFINITY, numeric_bound)),
        Some(Type::TEXT | Type::VARCHAR | Type::BPCHAR) => {
            Kind::Text(modifier.unwrap_or(usize::MAX))
        }
        Some(Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::DATE) => Kind::Time,
        Some(Type::UUID) => Kind::Uuid,
        Some(Type::JSON | Type::JSONB) => Kind::Json,
        Some(Type::BYTEA) => Kind::Bytes,
        _ => Kind::Other,
    }
}

/// For `numeric(4, 2)` it is 99.995. The precision is in the upper half of the modifier, and the
/// scale, which has a sign, in its lowest 11 bits.
fn numeric_bound(modifier: usize) -> f64 {
    let (precision, scale) = (modifier >> 16, (modifier as i16) << 5 >> 5);
    format!("{}5e{}", "9".repeat(precision), -scale - 1).parse().expect("it is a number")
}
