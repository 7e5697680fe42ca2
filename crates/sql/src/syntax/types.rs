//! Types, as DDL and `CAST` spell them.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::dialect::Flink;
use super::{Parsed, Words, parser_of, refusal};
use crate::data::{Field, Type};

/// Deeper types would have no use but to exhaust the stack.
const MAX_DEPTH: usize = 32;

/// The longest `CHAR` and `BINARY`, as each of their values takes that much.
const MAX_PADDED: u64 = 1 << 20;

/// Reads a type from its text.
pub fn type_of(text: &str) -> Option<Type> {
    let mut parser = parser_of(Tokenizer::new(&Flink, text).tokenize_with_location().ok()?);
    let (ty, _) = parse(&mut parser).ok()?;
    (parser.peek_token().token == Token::EOF).then_some(ty)
}

/// A type, and whether `NOT NULL` follows it.
pub(super) fn parse(parser: &mut Parser<'_>) -> Parsed<(Type, bool)> {
    TypeParser { parser, depth: 0, closed: 0 }.nullable()
}

struct TypeParser<'a, 'p> {
    parser: &'a mut Parser<'p>,
    depth: usize,
    /// How many more angle brackets the last token has closed, as `>>` is one token.
    closed: usize,
}

impl TypeParser<'_, '_> {
    fn nullable(&mut self) -> Parsed<(Type, bool)> {
        let (mut ty, outer) = (self.plain()?, self.depth);
        let mut not_null = false;
        while self.closed == 0 {
            match self.parser.choose(&["NOT NULL", "NULL", "ARRAY", "MULTISET"]) {
                Some("ARRAY") => (ty, not_null) = (self.deeper().map(|()| ty.array())?, false),
                Some("MULTISET") => {
                    (ty, not_null) = (self.deeper().map(|()| Type::Multiset(ty.into()))?, false)
                }
                Some(words) => not_null = words == "NOT NULL",
                None => break,
            }
        }
        self.depth = outer;
        Ok((ty, not_null))
    }

    fn deeper(&mut self) -> Parsed {
        self.depth += 1;
        match self.depth {
            ..=MAX_DEPTH => Ok(()),
            _ => Err(refusal(
                format_args!("a type may nest {MAX_DEPTH} deep"),
                self.parser.get_current_token().span,
            )),
        }
    }

    fn plain(&mut self) -> Parsed<Type> {
        let next = self.parser.next_token();
        let Token::Word(word) = &next.token else { return self.parser.expected("a type", next) };
        let longest = Type::LONGEST.into();
        Ok(match &*word.value.to_uppercase() {
            "BOOLEAN" => Type::Boolean,
            "TINYINT" => Type::TinyInt,
            "SMALLINT" => Type::SmallInt,
            "INT" | "INTEGER" => Type::Int,
            "BIGINT" => Type::BigInt,
            "FLOAT" | "REAL" => Type::Float,
            "DOUBLE" => {
                self.parser.take("PRECISION");
                Type::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "STRING" => Type::STRING,
            "BYTES" => Type::BYTES,
            "VARCHAR" => Type::Varchar(self.size(longest, 1..=longest)?),
            "CHAR" | "CHARACTER" if self.parser.take("VARYING") => {
                Type::Varchar(self.size(longest, 1..=longest)?)
            }
            "CHAR" | "CHARACTER" => Type::Char(self.size(1, 1..=MAX_PADDED)?),
            "VARBINARY" => Type::Varbinary(self.size(longest, 1..=longest)?),
            "BINARY" => Type::Binary(self.size(1, 1..=MAX_PADDED)?),
            "DATE" => Type::Date,
            "TIME" => {
                let digits = self.size(0, 0..=9)?;
                self.parser.take("WITHOUT TIME ZONE");
                Type::Time(digits.min(3) as u8)
            }
            "TIMESTAMP_LTZ" => Type::TimestampLtz(self.size(6, 0..=9)? as u8),
            "TIMESTAMP" => match (
                self.size(6, 0..=9)? as u8,
                self.parser.choose(&["WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE"]),
            ) {
                (digits, Some("WITH LOCAL TIME ZONE")) => Type::TimestampLtz(digits),
                (digits, _) => Type::Timestamp(digits),
            },
            "INTERVAL" => self.interval()?,
            "ARRAY" => self.angled(|it| Ok(it.nullable()?.0.array()))?,
            "MULTISET" => self.angled(|it| Ok(Type::Multiset(it.nullable()?.0.into())))?,
            "MAP" => self.angled(|it| {
                let key = it.nullable()?.0;
                it.parser.expect_token(&Token::Comma)?;
                Ok(Type::Map(key.into(), it.nullable()?.0.into()))
            })?,
            "ROW" if self.parser.consume_token(&Token::LParen) => {
                let row = self.deeper().and_then(|()| self.fields())?;
                self.parser.expect_token(&Token::RParen).map(|_| row)?
            }
            "ROW" => self.angled(Self::fields)?,
            "TEXT" => return Err(refusal("TEXT is no type; write STRING", next.span)),
            "DATETIME" => {
                return Err(refusal("DATETIME is no type; write TIMESTAMP(3)", next.span));
            }
            other => {
                return Err(refusal(format_args!("the type {other} is not supported"), next.span));
            }
        })
    }

    fn number(&mut self, allowed: std::ops::RangeInclusive<u64>) -> Parsed<u32> {
        let (at, number) = (self.parser.peek_token_ref().span, self.parser.parse_literal_uint()?);
        match allowed.contains(&number) {
            true => Ok(number as u32),
            false => Err(refusal(
                format_args!("this must be from {} to {}", allowed.start(), allowed.end()),
                at,
            )),
        }
    }

    /// A number in parentheses, which may be left out.
    fn size(&mut self, default: u64, allowed: std::ops::RangeInclusive<u64>) -> Parsed<u32> {
        if !self.parser.consume_token(&Token::LParen) {
            return Ok(default as u32);
        }
        let size = self.number(allowed)?;
        self.parser.expect_token(&Token::RParen).map(|_| size)
    }

    fn decimal(&mut self) -> Parsed<Type> {
        if !self.parser.consume_token(&Token::LParen) {
            return Ok(Type::Decimal(10, 0));
        }
        let precision = self.number(1..=38)?;
        let scale = if self.parser.consume_token(&Token::Comma) {
            self.number(0..=precision.into())?
        } else {
            0
        };
        self.parser
            .expect_token(&Token::RParen)
            .map(|_| Type::Decimal(precision as u8, scale as u8))
    }

    fn interval(&mut self) -> Parsed<Type> {
        const UNITS: &[&str] = &["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
        let unit = self.parser.expect_one(UNITS)?;
        self.size(0, 0..=9)?;
        if self.parser.take("TO") {
            self.parser.expect_one(UNITS)?;
            self.size(0, 0..=9)?;
        }
        Ok(if UNITS[..2].contains(&unit) { Type::IntervalYearMonth } else { Type::IntervalDayTime })
    }

    fn angled(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<Type>) -> Parsed<Type> {
        self.parser.expect_token(&Token::Lt)?;
        let ty = self.deeper().and_then(|()| inside(self))?;
        self.depth -= 1;
        if self.closed > 0 {
            self.closed -= 1;
        } else if self.parser.consume_token(&Token::ShiftRight) {
            self.closed = 1;
        } else {
            self.parser.expect_token(&Token::Gt)?;
        }
        Ok(ty)
    }

    fn fields(&mut self) -> Parsed<Type> {
        let mut fields: Vec<Field> = Vec::new();
        loop {
            let name = self.parser.name()?;
            if fields.iter().any(|field| field.name == name.value) {
                return Err(refusal(
                    format_args!("the row has two fields `{}`", name.value),
                    name.span,
                ));
            }
            fields.push(Field::new(name.value, self.nullable()?.0));
            if let (0, Token::SingleQuotedString(_)) =
                (self.closed, &self.parser.peek_token_ref().token)
            {
                self.parser.advance_token();
            }
            if self.closed > 0 || !self.parser.consume_token(&Token::Comma) {
                return Ok(Type::Row(fields.into()));
            }
        }
    }
}
