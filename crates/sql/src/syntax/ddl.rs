//! `CREATE TABLE` and `CREATE VIEW`.

use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};

use super::statement::{Setting, setting};
use super::{Parsed, Words, refusal, since, types};
use crate::data::Type;

#[derive(Clone, Debug)]
pub struct TableDefinition {
    pub name: Ident,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub watermark: Option<Watermark>,
    pub primary_key: Vec<Ident>,
    pub partition_keys: Vec<Ident>,
    pub options: Vec<Setting>,
    pub like: Option<Like>,
    /// That of `CREATE TABLE … AS`.
    pub query: Option<Box<Query>>,
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: Ident,
    pub kind: ColumnKind,
    pub comment: Option<String>,
}

#[derive(Clone, Debug)]
pub enum ColumnKind {
    Physical { ty: Type, not_null: bool },
    Metadata { ty: Type, key: String, is_virtual: bool },
    Computed(Box<Expr>, Span),
}

#[derive(Clone, Debug)]
pub struct Watermark {
    pub column: Ident,
    pub expr: Expr,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Like {
    pub table: Ident,
    /// Such as `EXCLUDING` and `OPTIONS`, in order.
    pub strategies: Vec<(&'static str, &'static str)>,
}

#[derive(Clone, Debug)]
pub struct ViewDefinition {
    pub name: Ident,
    pub if_not_exists: bool,
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
}

/// Names with dots between them.
pub(super) fn path(parser: &mut Parser<'_>) -> Parsed<Vec<Ident>> {
    let mut parts = vec![parser.name()?];
    while parser.consume_token(&Token::Period) {
        parts.push(parser.name()?);
    }
    Ok(parts)
}

/// The name of a table or view, without the one catalog and database that there are.
pub fn table_name(path: &[Ident]) -> Result<Ident, &'static str> {
    let names = Vec::from_iter(path.iter().map(|part| &*part.value));
    match (&names[..], path.last()) {
        (
            [_] | ["default_database", _] | ["default_catalog", "default_database", _],
            Some(name),
        ) => Ok(name.clone()),
        _ => Err("catalogs and databases are not supported"),
    }
}

pub(super) fn object_name(parser: &mut Parser<'_>) -> Parsed<Ident> {
    let path = path(parser)?;
    table_name(&path).map_err(|why| refusal(why, path[0].span))
}

fn comment(parser: &mut Parser<'_>) -> Parsed<Option<String>> {
    parser.take("COMMENT").then(|| Ok(parser.string()?.0)).transpose()
}

fn is_next(parser: &Parser<'_>, token: &Token) -> bool {
    parser.peek_token_ref().token == *token
}

pub(super) fn view(parser: &mut Parser<'_>) -> Parsed<ViewDefinition> {
    let (if_not_exists, name) = (parser.take("IF NOT EXISTS"), object_name(parser)?);
    let columns =
        if is_next(parser, &Token::LParen) { parser.list(Parser::name)? } else { Vec::new() };
    comment(parser)?;
    parser.expect("AS")?;
    Ok(ViewDefinition { name, if_not_exists, columns, query: parser.parse_query()? })
}

pub(super) fn table(parser: &mut Parser<'_>) -> Parsed<TableDefinition> {
    let mut table = TableDefinition {
        if_not_exists: parser.take("IF NOT EXISTS"),
        name: object_name(parser)?,
        columns: Vec::new(),
        watermark: None,
        primary_key: Vec::new(),
        partition_keys: Vec::new(),
        options: Vec::new(),
        like: None,
        query: None,
    };
    if is_next(parser, &Token::LParen) {
        parser.list(|parser| element(parser, &mut table))?;
    }
    comment(parser)?;
    if parser.take("DISTRIBUTED") {
        return Err(refusal("DISTRIBUTED is not supported", parser.get_current_token().span));
    }
    if parser.take("PARTITIONED BY") {
        table.partition_keys = parser.list(Parser::name)?;
    }
    if parser.take("WITH") {
        table.options = parser.list(setting)?;
    }
    if parser.take("LIKE") {
        table.like = Some(like(parser)?);
    } else if parser.take("AS") {
        table.query = Some(parser.parse_query()?);
    }
    Ok(table)
}

fn element(parser: &mut Parser<'_>, table: &mut TableDefinition) -> Parsed {
    let start = parser.peek_token_ref().span;
    if parser.take("WATERMARK FOR") {
        let column = parser.name()?;
        parser.expect("AS")?;
        let (first, expr) = (parser.peek_token_ref().span, parser.parse_expr()?);
        return match table.watermark.replace(Watermark { column, expr, span: since(first, parser) })
        {
            Some(_) => Err(refusal("a table has one watermark at most", start)),
            None => Ok(()),
        };
    }
    if primary_key(parser, table, |parser| parser.list(Parser::name))? {
        return Ok(());
    }
    let name = parser.name()?;
    let kind = if parser.take("AS") {
        let (first, expr) = (parser.peek_token_ref().span, parser.parse_expr()?);
        ColumnKind::Computed(expr.into(), since(first, parser))
    } else {
        let (ty, not_null) = types::parse(parser)?;
        if parser.take("METADATA") {
            let key = if parser.take("FROM") { parser.string()?.0 } else { name.value.clone() };
            ColumnKind::Metadata { ty, key, is_virtual: parser.take("VIRTUAL") }
        } else {
            primary_key(parser, table, |_| Ok(vec![name.clone()]))?;
            ColumnKind::Physical { ty, not_null }
        }
    };
    table.columns.push(ColumnDefinition { name, kind, comment: comment(parser)? });
    Ok(())
}

/// Reads a primary key, and says whether one was next.
fn primary_key(
    parser: &mut Parser<'_>,
    table: &mut TableDefinition,
    columns: impl FnOnce(&mut Parser<'_>) -> Parsed<Vec<Ident>>,
) -> Parsed<bool> {
    let start = parser.peek_token_ref().span;
    if parser.take("CONSTRAINT") {
        parser.name()?;
        parser.expect("PRIMARY KEY")?;
    } else if !parser.take("PRIMARY KEY") {
        return Ok(false);
    }
    if !table.primary_key.is_empty() {
        return Err(refusal("a table has one primary key at most", start));
    }
    table.primary_key = columns(parser)?;
    match parser.take("NOT ENFORCED") {
        true => Ok(true),
        false => Err(refusal("a primary key is never checked; add NOT ENFORCED after it", start)),
    }
}

fn like(parser: &mut Parser<'_>) -> Parsed<Like> {
    const FEATURES: &[&str] =
        &["ALL", "CONSTRAINTS", "GENERATED", "METADATA", "OPTIONS", "PARTITIONS", "WATERMARKS"];
    let mut like = Like { table: object_name(parser)?, strategies: Vec::new() };
    if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            let strategy = parser.expect_one(&["INCLUDING", "EXCLUDING", "OVERWRITING"])?;
            like.strategies.push((strategy, parser.expect_one(FEATURES)?));
            _ = parser.consume_token(&Token::Comma);
        }
    }
    Ok(like)
}
