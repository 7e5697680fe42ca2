//! Splits a script into tokens, holds them against the limits, and respells what `sqlparser` has
//! no hook for.

use std::sync::Arc;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use super::dialect::{FORM, Flink, QUERY_AS_TABLE, WITHIN};
use super::{Words, is_word, parser_of};
use crate::error::{Place, Script};
use crate::{Error, Result};

/// The size of the largest script.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// Of brackets, and of the angle brackets of types.
pub(super) const MAX_NESTING: usize = 100;

/// The most tokens that may follow each other with no comma between them, not counting those in
/// brackets that have closed. It bounds the depth of a syntax tree, as in `1 + 1 + …`.
const MAX_RUN: usize = 10_000;

/// Words that start clauses of other dialects, and are names in Flink's.
const FOREIGN_KEYWORDS: &[Keyword] = &[
    Keyword::ANTI,
    Keyword::CHANGES,
    Keyword::CLUSTER,
    Keyword::DISTRIBUTE,
    Keyword::EXCLUDE,
    Keyword::FORMAT,
    Keyword::PREWHERE,
    Keyword::RETURNING,
    Keyword::SAMPLE,
    Keyword::SEMI,
    Keyword::SETTINGS,
    Keyword::SORT,
    Keyword::STRUCT,
    Keyword::TOP,
    Keyword::VIEW,
];

/// Whether the text ends with a whole statement and its `;`, as a shell needs to know.
pub fn is_complete(text: &str) -> bool {
    let Ok(mut tokens) = Tokenizer::new(&Flink, text).tokenize() else { return false };
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let opens = |pair: &[Token]| is_word(&pair[0], "STATEMENT") && is_word(&pair[1], "SET");
    let closes = |pair: &[Token]| pair[0] == Token::SemiColon && is_word(&pair[1], "END");
    let last = |is_wanted: &dyn Fn(&[Token]) -> bool| tokens.windows(2).rposition(is_wanted);
    tokens.last().is_none_or(|last| *last == Token::SemiColon) && last(&opens) <= last(&closes)
}

pub(super) fn tokenize(script: &Arc<Script>) -> Result<Vec<TokenWithSpan>> {
    if script.text().len() > MAX_SCRIPT_BYTES {
        return Err(
            Error::new("a script may be 1 MiB long at most").help("read its data from a file")
        );
    }
    let mut tokens =
        Tokenizer::new(&Flink, script.text()).tokenize_with_location().map_err(|error| {
            script
                .place(Span::new(error.location, error.location))
                .error(error.message.to_lowercase())
        })?;
    for TokenWithSpan { token, span } in &mut tokens {
        check(token).map_err(|error| error.at(&script.place(*span)))?;
    }
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    check_depth(&tokens, script)?;
    Ok(respell_match_recognize(tokens))
}

fn check(token: &mut Token) -> Result {
    match token {
        Token::Word(word) if FOREIGN_KEYWORDS.contains(&word.keyword) => {
            word.keyword = Keyword::NoKeyword
        }
        Token::DoubleQuotedString(_) => {
            return Err(Error::new("double quotes have no meaning")
                .help("write text as 'text', and a name as `name`"));
        }
        Token::DoubleColon => {
            return Err(Error::new("`::` is no operator").help("write CAST(value AS type)"));
        }
        Token::DoubleEq => return Err(Error::new("`==` is no operator").help("write =")),
        Token::Char('‘' | '’' | '“' | '”') => {
            return Err(Error::new("this is a typographic quote")
                .help("write text between plain quotes: 'text'"));
        }
        Token::Whitespace(Whitespace::MultiLineComment(hint)) if hint.starts_with('+') => {
            // Other hints only choose among plans with the same result.
            let hint = hint.to_uppercase();
            if let Some(name) =
                ["STATE_TTL", "RETRY-PREDICATE"].iter().find(|name| hint.contains(**name))
            {
                return Err(Error::new(format_args!("the hint {name} is not supported")));
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_depth(tokens: &[TokenWithSpan], script: &Arc<Script>) -> Result {
    // For each open bracket, the length of the run before it.
    let (mut open, mut run) = (Vec::new(), 0);
    for TokenWithSpan { token, span } in tokens {
        run += 1;
        match token {
            Token::LParen | Token::LBracket => open.push(run),
            Token::RParen | Token::RBracket => run = open.pop().unwrap_or(0),
            Token::Comma => run = open.last().copied().unwrap_or(0),
            Token::SemiColon => (open, run) = (Vec::new(), 0),
            _ => {}
        }
        if open.len() > MAX_NESTING || run > MAX_RUN {
            let limit = format!(
                "the statement nests more than {MAX_NESTING} brackets, or has more than {MAX_RUN} words in a row"
            );
            return Err(script.place(*span).error(limit).help("split it into views"));
        }
    }
    Ok(())
}

/// The index of the parenthesis that closes the one at `opening`.
pub(super) fn closing(tokens: &[TokenWithSpan], opening: usize) -> Option<usize> {
    let mut depth = 0;
    (opening..tokens.len()).find(|index| {
        depth += i32::from(tokens[*index].token == Token::LParen)
            - i32::from(tokens[*index].token == Token::RParen);
        depth == 0
    })
}

/// The parser takes `MATCH_RECOGNIZE` only after a name, and without `WITHIN`. So a subquery
/// becomes the argument of a table function, and `WITHIN` the first of the definitions.
fn respell_match_recognize(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let form = |name: &str| {
        Token::Word(Word {
            value: name.into(),
            quote_style: Some(FORM),
            keyword: Keyword::NoKeyword,
        })
    };
    let (mut out, mut open) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), Vec::new());
    let (mut last_opened, mut is_within) = (0, false);
    for TokenWithSpan { token, span } in tokens {
        let at = |token| TokenWithSpan::new(token, span);
        let follows_brackets = out.last().is_some_and(|last| last.token == Token::RParen);
        match token {
            Token::LParen => open.push(out.len()),
            Token::RParen => last_opened = open.pop().unwrap_or(0),
            _ if follows_brackets && is_word(&token, "MATCH_RECOGNIZE") => {
                let start = out[last_opened].span;
                let call = [form(QUERY_AS_TABLE), Token::LParen]
                    .map(|token| TokenWithSpan::new(token, start));
                out.splice(last_opened..last_opened, call);
                out.push(at(Token::RParen));
            }
            _ if follows_brackets
                && is_word(&token, "WITHIN")
                && is_word(&out[last_opened.saturating_sub(1)].token, "PATTERN") =>
            {
                out.extend(
                    [Token::make_keyword("DEFINE"), form(WITHIN), Token::make_keyword("AS")]
                        .map(at),
                );
                is_within = true;
                continue;
            }
            _ if is_word(&token, "DEFINE") && std::mem::take(&mut is_within) => {
                out.push(at(Token::Comma));
                continue;
            }
            _ => {}
        }
        out.push(at(token));
    }
    out
}

/// The options in a `/*+ OPTIONS(…) */` right after a table's name.
pub fn hinted_options(name: &Place) -> Result<Vec<(String, String)>> {
    let rest = name.rest();
    let Some((hint, _)) =
        rest.text().trim_start().strip_prefix("/*+").and_then(|it| it.split_once("*/"))
    else {
        return Ok(Vec::new());
    };
    let invalid = || {
        name.error("the hint after this table is invalid")
            .help("write /*+ OPTIONS('key' = 'value') */")
    };
    let mut parser =
        parser_of(Tokenizer::new(&Flink, hint).tokenize_with_location().map_err(|_| invalid())?);
    let options = parser.expect("OPTIONS").and_then(|()| parser.list(super::statement::setting));
    let options =
        options.ok().filter(|_| parser.peek_token().token == Token::EOF).ok_or_else(invalid)?;
    Ok(options.into_iter().map(|option| (option.key, option.value)).collect())
}
