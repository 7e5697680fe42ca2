//! The clauses of the JSON functions.

use sqlparser::ast::{Expr, Value};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::forms::{Form, text};
use super::{Parsed, Words, is_word, types};
use crate::data::Type;

/// What reads the inside of the parentheses of this function.
pub(super) fn named(name: &str) -> Option<fn(&mut Parser<'_>) -> Parsed<Form>> {
    Some(match name {
        "JSON_EXISTS" => exists,
        "JSON_VALUE" => value,
        "JSON_QUERY" => query,
        "JSON_OBJECT" => |parser| constructor(parser, "$JSON_OBJECT", "NULL", member),
        "JSON_ARRAY" => |parser| constructor(parser, "$JSON_ARRAY", "ABSENT", element),
        "JSON_OBJECTAGG" => |parser| constructor(parser, "JSON_OBJECTAGG", "NULL", member),
        "JSON_ARRAYAGG" => |parser| constructor(parser, "JSON_ARRAYAGG", "ABSENT", element),
        _ => return None,
    })
}

fn document_and_path(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let document = parser.parse_expr()?;
    parser.expect_token(&Token::Comma)?;
    Ok(vec![document, parser.parse_expr()?])
}

/// The type, as a `NULL` of it.
fn returning(parser: &mut Parser<'_>) -> Parsed<Expr> {
    let ty = if parser.take("RETURNING") { types::parse(parser)?.0 } else { Type::STRING };
    Ok(super::forms::null_of(&ty))
}

fn exists(parser: &mut Parser<'_>) -> Parsed<Form> {
    let mut args = document_and_path(parser)?;
    let on_error = parser.choose(&["TRUE", "FALSE", "UNKNOWN", "ERROR"]);
    on_error.map(|_| parser.expect("ON ERROR")).transpose()?;
    args.push(text(on_error.unwrap_or("FALSE")));
    Ok(("$JSON_EXISTS", args))
}

fn value(parser: &mut Parser<'_>) -> Parsed<Form> {
    let mut args = document_and_path(parser)?;
    args.push(returning(parser)?);
    let mut behaviours = [(); 2].map(|()| [text("NULL"), Expr::value(Value::Null)]);
    while let Some(behaviour) = parser.choose(&["NULL", "ERROR", "DEFAULT"]) {
        let default =
            if behaviour == "DEFAULT" { parser.parse_expr()? } else { Expr::value(Value::Null) };
        behaviours[when(parser)?] = [text(behaviour), default];
    }
    args.extend(behaviours.into_iter().flatten());
    Ok(("$JSON_VALUE", args))
}

/// 0 for `ON EMPTY`, and 1 for `ON ERROR`.
fn when(parser: &mut Parser<'_>) -> Parsed<usize> {
    Ok(usize::from(parser.expect_one(&["ON EMPTY", "ON ERROR"])? == "ON ERROR"))
}

fn query(parser: &mut Parser<'_>) -> Parsed<Form> {
    let mut args = document_and_path(parser)?;
    args.push(returning(parser)?);
    let wrapper = parser.choose(&["WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH"]);
    wrapper.map(|_| parser.expect_one(&["ARRAY WRAPPER", "WRAPPER"])).transpose()?;
    args.push(text(match wrapper {
        None | Some("WITHOUT") => "WITHOUT",
        Some("WITH CONDITIONAL") => "CONDITIONAL",
        _ => "UNCONDITIONAL",
    }));
    let mut behaviours = ["NULL"; 2];
    while let Some(behaviour) = parser.choose(&["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"]) {
        behaviours[when(parser)?] = match behaviour {
            "EMPTY ARRAY" => "[]",
            "EMPTY OBJECT" => "{}",
            other => other,
        };
    }
    args.extend(behaviours.map(text));
    Ok(("$JSON_QUERY", args))
}

fn element(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    Ok(vec![parser.parse_expr()?])
}

fn member(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    if !is_word(&parser.peek_nth_token_ref(1).token, "VALUE") {
        parser.take("KEY");
    }
    let key = match parser.peek_nth_token_ref(1).token {
        Token::Colon => parser.parse_prefix()?,
        _ => parser.parse_expr()?,
    };
    if !parser.consume_token(&Token::Colon) {
        parser.expect("VALUE")?;
    }
    Ok(vec![key, parser.parse_expr()?])
}

/// The first argument says what becomes of a `NULL`.
fn constructor(
    parser: &mut Parser<'_>,
    name: &'static str,
    default: &str,
    item: fn(&mut Parser<'_>) -> Parsed<Vec<Expr>>,
) -> Parsed<Form> {
    let items = parser.parse_comma_separated0(item, Token::RParen)?;
    let on_null = parser
        .choose(&["NULL ON NULL", "ABSENT ON NULL"])
        .map(|it| it.trim_end_matches(" ON NULL"));
    Ok((
        name,
        [text(on_null.unwrap_or(default))].into_iter().chain(items.into_iter().flatten()).collect(),
    ))
}
