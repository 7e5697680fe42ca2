//! Expressions with a syntax of their own.
//!
//! Each becomes a call whose name is quoted with [`FORM`] and spans all of the form. Keywords and
//! types become text literals among its arguments.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments,
    Ident, Spanned, UnaryOperator, Value,
};
use sqlparser::dialect::Precedence;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};

use super::dialect::{FORM, Flink};
use super::{Parsed, Words, is_word, json_forms, since, types};

pub(super) fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn form(name: &str, span: Span, args: Vec<Expr>) -> Function {
    let args = args.into_iter().map(|arg| FunctionArg::Unnamed(arg.into())).collect();
    Function {
        name: vec![Ident { value: name.to_owned(), quote_style: Some(FORM), span }].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    }
}

/// The name of the function that a form stands for, and its arguments.
pub(super) type Form = (&'static str, Vec<Expr>);

pub(super) fn prefix(parser: &mut Parser<'_>) -> Option<Parsed<Expr>> {
    let start = parser.peek_token_ref().span;
    let Token::Word(word) = &parser.peek_token_ref().token else { return None };
    let word = word.quote_style.is_none().then(|| word.value.to_ascii_uppercase())?;
    let in_parentheses: fn(&mut Parser<'_>) -> Parsed<Form> =
        match (&*word, &parser.peek_nth_token_ref(1).token) {
            ("CASE", _) => return Some(case(parser)),
            ("TABLE", Token::Word(_) | Token::LParen) => {
                return Some(finish(parser, start, table_argument));
            }
            ("ARRAY", Token::LBracket) => {
                return Some(finish(parser, start, |it| Ok(("$ARRAY", bracketed(it)?))));
            }
            ("MAP", Token::LBracket) => {
                return Some(finish(parser, start, |it| Ok(("$MAP", bracketed(it)?))));
            }
            ("CAST", Token::LParen) => |parser| cast(parser, "CAST"),
            ("TRY_CAST", Token::LParen) => |parser| cast(parser, "TRY_CAST"),
            ("EXTRACT", Token::LParen) => extract,
            ("FLOOR", Token::LParen) => |parser| round(parser, "FLOOR", "$FLOOR"),
            ("CEIL" | "CEILING", Token::LParen) => |parser| round(parser, "CEIL", "$CEIL"),
            ("TIMESTAMPADD", Token::LParen) => |parser| unit_first(parser, "$TIMESTAMPADD"),
            ("TIMESTAMPDIFF", Token::LParen) => |parser| unit_first(parser, "$TIMESTAMPDIFF"),
            ("POSITION", Token::LParen) => position,
            ("TRIM", Token::LParen) => trim,
            (name, Token::LParen) => json_forms::named(name)?,
            _ => return None,
        };
    Some(finish(parser, start, |parser| {
        parser.advance_token();
        let form = in_parentheses(parser)?;
        parser.expect_token(&Token::RParen).map(|_| form)
    }))
}

/// Takes the word that starts a form, and then has `rest` read on.
fn finish(
    parser: &mut Parser<'_>,
    start: Span,
    rest: impl FnOnce(&mut Parser<'_>) -> Parsed<Form>,
) -> Parsed<Expr> {
    parser.advance_token();
    let (name, args) = rest(parser)?;
    Ok(Expr::Function(form(name, since(start, parser), args)))
}

/// `x BETWEEN SYMMETRIC a AND b`.
pub(super) fn infix(parser: &mut Parser<'_>, left: &Expr, _: u8) -> Option<Parsed<Expr>> {
    let forms = [
        "BETWEEN SYMMETRIC",
        "NOT BETWEEN SYMMETRIC",
        "BETWEEN ASYMMETRIC",
        "NOT BETWEEN ASYMMETRIC",
    ];
    let words = parser.choose(&forms)?;
    let mut bounds = || {
        let low = above(parser, Precedence::Between)?;
        parser.expect("AND")?;
        Ok([low, above(parser, Precedence::Between)?])
    };
    Some(bounds().map(|[a, b]| {
        let between = |low: &Expr, high: &Expr| {
            let [expr, low, high] = [left, low, high].map(|it| Box::new(it.clone()));
            Expr::Between { expr, negated: false, low, high }
        };
        let mut expr = between(&a, &b);
        if !words.contains("ASYMMETRIC") {
            expr = Expr::BinaryOp {
                left: expr.into(),
                op: BinaryOperator::Or,
                right: between(&b, &a).into(),
            };
        }
        let expr = Expr::Nested(expr.into());
        if words.starts_with("NOT") {
            Expr::UnaryOp { op: UnaryOperator::Not, expr: expr.into() }
        } else {
            expr
        }
    }))
}

/// An expression whose operators bind more tightly than these.
fn above(parser: &mut Parser<'_>, precedence: Precedence) -> Parsed<Expr> {
    parser.parse_subexpr(sqlparser::dialect::Dialect::prec_value(&Flink, precedence))
}

fn bracketed(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    parser.advance_token();
    let items = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RBracket).map(|_| items)
}

/// Unlike the standard's, a `WHEN` may list several values.
fn case(parser: &mut Parser<'_>) -> Parsed<Expr> {
    let case_token = AttachedToken(parser.next_token());
    let has_operand = !is_word(&parser.peek_token_ref().token, "WHEN");
    let operand = has_operand.then(|| parser.parse_expr().map(Box::new)).transpose()?;
    let mut conditions = Vec::new();
    parser.expect("WHEN")?;
    loop {
        let values = parser.parse_comma_separated(Parser::parse_expr)?;
        parser.expect("THEN")?;
        let condition = match <[Expr; 1]>::try_from(values) {
            Ok([condition]) => condition,
            Err(values) => Expr::Function(form(
                "WHEN",
                Span::union_iter(values.iter().map(Expr::span)),
                values,
            )),
        };
        conditions.push(CaseWhen { condition, result: parser.parse_expr()? });
        if !parser.take("WHEN") {
            break;
        }
    }
    let else_result = parser.take("ELSE").then(|| parser.parse_expr().map(Box::new)).transpose()?;
    parser.expect("END")?;
    let end_token = AttachedToken(parser.get_current_token().clone());
    Ok(Expr::Case { case_token, end_token, operand, conditions, else_result })
}

/// `TABLE name [PARTITION BY …]`: the table, and then its keys.
fn table_argument(parser: &mut Parser<'_>) -> Parsed<Form> {
    let mut args = vec![match parser.peek_token_ref().token {
        Token::LParen => parser.parse_expr()?,
        _ => Expr::CompoundIdentifier(super::ddl::path(parser)?),
    }];
    if parser.take("PARTITION BY") {
        match parser.peek_token_ref().token {
            Token::LParen => args.extend(parser.list(Parser::parse_expr)?),
            _ => args.push(parser.parse_expr()?),
        }
    }
    Ok(("TABLE", args))
}

fn cast(parser: &mut Parser<'_>, name: &'static str) -> Parsed<Form> {
    let value = parser.parse_expr()?;
    parser.expect("AS")?;
    Ok((name, vec![value, text(types::parse(parser)?.0.to_string())]))
}

fn unit(parser: &mut Parser<'_>) -> Parsed<Expr> {
    match parser.next_token() {
        ref next if let Token::Word(word) = &next.token => {
            Ok(text(word.value.to_uppercase().trim_end_matches('S')))
        }
        other => parser.expected("a unit of time, such as DAY,", other),
    }
}

fn extract(parser: &mut Parser<'_>) -> Parsed<Form> {
    let unit = unit(parser)?;
    parser.expect("FROM")?;
    Ok(("$EXTRACT", vec![parser.parse_expr()?, unit]))
}

fn round(parser: &mut Parser<'_>, of_number: &'static str, of_time: &'static str) -> Parsed<Form> {
    let value = parser.parse_expr()?;
    Ok(if parser.take("TO") {
        (of_time, vec![value, unit(parser)?])
    } else {
        (of_number, vec![value])
    })
}

fn unit_first(parser: &mut Parser<'_>, name: &'static str) -> Parsed<Form> {
    let mut args = vec![unit(parser)?];
    while parser.consume_token(&Token::Comma) {
        args.push(parser.parse_expr()?);
    }
    Ok((name, args))
}

fn position(parser: &mut Parser<'_>) -> Parsed<Form> {
    let mut args = vec![above(parser, Precedence::Between)?];
    parser.expect("IN")?;
    args.push(parser.parse_expr()?);
    args.extend(parser.take("FROM").then(|| parser.parse_expr()).transpose()?);
    Ok(("LOCATE", args))
}

/// `sqlparser` needs the characters wherever a side is given.
fn trim(parser: &mut Parser<'_>) -> Parsed<Form> {
    let name = match parser.choose(&["BOTH", "LEADING", "TRAILING"]) {
        Some("LEADING") => "LTRIM",
        Some("TRAILING") => "RTRIM",
        _ => "BTRIM",
    };
    parser.take("FROM");
    let first = parser.parse_expr()?;
    Ok((name, if parser.take("FROM") { vec![parser.parse_expr()?, first] } else { vec![first] }))
}

pub(super) fn null_of(ty: &crate::data::Type) -> Expr {
    Expr::Function(form(
        "CAST",
        Span::empty(),
        vec![Expr::value(Value::Null), text(ty.to_string())],
    ))
}
