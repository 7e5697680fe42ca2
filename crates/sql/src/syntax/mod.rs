//! From a script to statements. `sqlparser` reads queries and expressions, and this adds what only
//! Flink has.

mod ddl;
mod dialect;
mod forms;
mod json_forms;
mod statement;
mod tokens;
mod types;

use std::sync::{Arc, LazyLock};

pub use ddl::{ColumnDefinition, ColumnKind, Like, TableDefinition, ViewDefinition, table_name};
pub use dialect::{FORM, QUERY_AS_TABLE, WITHIN};
use regex::Regex;
use sqlparser::ast::Ident;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};
pub use statement::{Insert, Job, Kind, Setting, Statement};
pub use tokens::{MAX_SCRIPT_BYTES, hinted_options, is_complete};
pub use types::type_of;

use crate::error::{Place, Script};
use crate::{Error, Result};

type Parsed<T = ()> = std::result::Result<T, ParserError>;

/// All statements of a script, each with its place.
pub fn parse(script: &Arc<Script>) -> Result<Vec<(Statement, Place)>> {
    let tokens = tokens::tokenize(script)?;
    let (mut parser, mut statements) = (parser_of(tokens.clone()), Vec::new());
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        if parser.peek_token_ref().token == Token::EOF {
            return Ok(statements);
        }
        let (first, start) = (parser.index(), parser.peek_token_ref().span);
        let statement = statement::parse(&mut parser).and_then(|statement| {
            match parser.peek_token_ref().token {
                Token::SemiColon | Token::EOF => Ok(statement),
                _ => parser.expected_ref("`;`", parser.peek_token_ref()),
            }
        });
        let statement = statement.map_err(|error| explain(&error, script, &tokens[first..]))?;
        statements.push((statement, script.place(since(start, &parser))));
    }
}

fn parser_of(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    let parser = Parser::new(&dialect::Flink).with_recursion_limit(8 * tokens::MAX_NESTING);
    parser.with_tokens_with_locations(tokens)
}

/// From `start` to the last token that was taken.
fn since(start: Span, parser: &Parser<'_>) -> Span {
    start.union(&parser.get_current_token().span)
}

/// Whether a token is this word, in any case and without backticks.
fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// What Flink's grammar needs of the parser. `sqlparser` lacks many of its keywords.
trait Words {
    /// Takes these words, which spaces separate, if they all come next.
    fn take(&mut self, words: &str) -> bool;

    fn expect(&mut self, words: &str) -> Parsed;

    /// The first of the choices that comes next.
    fn choose(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.take(words))
    }

    fn expect_one(&mut self, choices: &[&'static str]) -> Parsed<&'static str>;

    /// A name that is being declared, which must not be a reserved word.
    fn name(&mut self) -> Parsed<Ident>;

    fn string(&mut self) -> Parsed<(String, Span)>;

    /// Items in parentheses, with commas between them.
    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>>;
}

impl Words for Parser<'_> {
    fn take(&mut self, words: &str) -> bool {
        let mut each = words.split(' ').enumerate();
        let are_next =
            each.all(|(ahead, word)| is_word(&self.peek_nth_token_ref(ahead).token, word));
        words.split(' ').filter(|_| are_next).for_each(|_| self.advance_token());
        are_next
    }

    fn expect(&mut self, words: &str) -> Parsed {
        if self.take(words) { Ok(()) } else { self.expected_ref(words, self.peek_token_ref()) }
    }

    fn expect_one(&mut self, choices: &[&'static str]) -> Parsed<&'static str> {
        self.choose(choices)
            .map_or_else(|| self.expected_ref(&choices.join(" or "), self.peek_token_ref()), Ok)
    }

    fn name(&mut self) -> Parsed<Ident> {
        let next = self.peek_token();
        match next.token {
            Token::Word(_) => self.parse_identifier().and_then(|name| match reserved(&name) {
                Some(message) => Err(refusal(message, next.span)),
                None => Ok(name),
            }),
            _ => self.expected("a name", next),
        }
    }

    fn string(&mut self) -> Parsed<(String, Span)> {
        match self.next_token() {
            TokenWithSpan { token: Token::SingleQuotedString(text), span } => Ok((text, span)),
            other => self.expected("text in single quotes", other),
        }
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let mut items = vec![item(self)?];
        while self.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        match self.consume_token(&Token::RParen) {
            true => Ok(items),
            false => self.expected_ref("`,` or `)`", self.peek_token_ref()),
        }
    }
}

/// Why this name cannot be declared, if it is a reserved word.
pub fn reserved(name: &Ident) -> Option<String> {
    let mut words = include_str!("reserved.txt").lines().skip(1).flat_map(|line| line.split(' '));
    let is_reserved =
        name.quote_style.is_none() && words.any(|it| it.eq_ignore_ascii_case(&name.value));
    is_reserved.then(|| format!("{name} is a reserved word; write it in backticks, as `{name}`"))
}

/// An error in the form in which `sqlparser` gives its own.
fn refusal(message: impl std::fmt::Display, at: Span) -> ParserError {
    ParserError::ParserError(format!("{message}{}", at.start))
}

/// Its message, and its location unless that is the end of the script.
fn take_apart(error: &ParserError) -> (String, Option<Location>) {
    static LOCATED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^(.*) at Line: (\d+), Column: (\d+)$").expect("it is valid")
    });
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return ("the statement is nested too deeply".to_owned(), None);
    };
    let located = LOCATED.captures(message).and_then(|parts| {
        Some((
            parts[1].to_owned(),
            Some(Location::new(parts[2].parse().ok()?, parts[3].parse().ok()?)),
        ))
    });
    located.unwrap_or((message.clone(), None))
}

/// `tokens` start with the statement that has failed.
fn explain(error: &ParserError, script: &Arc<Script>, tokens: &[TokenWithSpan]) -> Error {
    let (mut message, mut at) = take_apart(error);
    // The parser reads a subquery with a mistake again as a join, and reports what that runs into.
    let end = tokens.iter().position(|it| it.token == Token::SemiColon).unwrap_or(tokens.len());
    for (index, pair) in
        tokens[..end].windows(2).enumerate().filter(|(_, it)| it[0].token == Token::LParen)
    {
        if is_word(&pair[1].token, "SELECT") || is_word(&pair[1].token, "WITH") {
            let last = tokens::closing(tokens, index).unwrap_or(end - 1);
            let mut parser = parser_of(tokens[index + 1..=last].to_vec());
            let inner = parser.parse_query().and_then(|_| parser.expect_token(&Token::RParen));
            let inner = inner.err().map(|error| take_apart(&error));
            (message, at) =
                inner.filter(|inner| at.is_some() && inner.1 > at).unwrap_or((message, at));
        }
    }
    let index = tokens.iter().position(|token| Some(token.span.end) > at).filter(|_| at.is_some());
    let index = index.unwrap_or(tokens.len() - 1);
    let place = script.place(tokens[index].span);
    let Some((wanted, found)) =
        message.strip_prefix("Expected: ").and_then(|it| it.rsplit_once(", found"))
    else {
        let (message, help) = message.split_once("; ").unwrap_or((&message, ""));
        return if help.is_empty() {
            place.error(message)
        } else {
            place.error(message).help(help)
        };
    };
    // The token itself is not repeated, as it may be a secret.
    let error = match found.ends_with("EOF") {
        true => place.error(format_args!("expected {wanted} after this")),
        false => place.error(format_args!("expected {wanted} here")),
    };
    match (index.checked_sub(1).map(|before| &tokens[before].token), &tokens[index].token) {
        (Some(Token::Comma), Token::Word(_) | Token::RParen)
            if wanted.contains("expression") || wanted == "a name" =>
        {
            error.help("remove the comma before it")
        }
        _ => error,
    }
}
