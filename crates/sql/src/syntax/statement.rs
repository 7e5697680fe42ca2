//! The kinds of statement.

use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};

use super::ddl::{self, TableDefinition, ViewDefinition, object_name};
use super::{Parsed, Words, is_word, refusal, since};

#[derive(Clone, Debug)]
pub enum Statement {
    CreateTable(Box<TableDefinition>),
    CreateView(ViewDefinition),
    Drop {
        kind: Kind,
        name: Ident,
        if_exists: bool,
    },
    Set(Setting),
    /// Of one key, or of all.
    Reset(Option<String>),
    ShowSettings,
    /// `SHOW TABLES` and the like, with the pattern after `LIKE`.
    Show(&'static str, Option<String>),
    ShowCreate(Ident),
    Describe(Ident),
    /// Of the only catalog or database.
    Use,
    Explain(Job),
    Run(Job),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Table,
    View,
}

/// A statement that runs.
#[derive(Clone, Debug)]
pub enum Job {
    Query(Box<Query>),
    /// One `INSERT`, or a statement set.
    Inserts(Vec<Insert>),
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: Ident,
    /// The values in `PARTITION (…)`.
    pub partition: Vec<(Ident, Expr)>,
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
}

/// `'key' = 'value'`.
#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub span: Span,
}

pub(super) fn setting(parser: &mut Parser<'_>) -> Parsed<Setting> {
    let (key, start) = parser.string()?;
    parser.expect_token(&Token::Eq)?;
    Ok(Setting { key, value: parser.string()?.0, span: since(start, parser) })
}

/// What Flink has statements for, and we lack.
const UNSUPPORTED: &[&str] = &[
    "ADD JAR",
    "ALTER",
    "ANALYZE",
    "CALL",
    "COMPILE",
    "DELETE",
    "EXECUTE PLAN",
    "INSERT OVERWRITE",
    "LOAD MODULE",
    "REMOVE JAR",
    "REPLACE",
    "STOP JOB",
    "TRUNCATE",
    "UNLOAD MODULE",
    "UPDATE",
    "USE MODULES",
];

pub(super) fn parse(parser: &mut Parser<'_>) -> Parsed<Statement> {
    let start = parser.peek_token_ref().span;
    if let Some(words) = parser.choose(UNSUPPORTED) {
        return Err(refusal(format_args!("{words} is not supported"), start));
    }
    let verb = parser
        .choose(&["CREATE", "DROP", "SET", "RESET", "SHOW", "DESCRIBE", "DESC", "USE", "EXPLAIN"]);
    let is_last = matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF);
    Ok(match verb {
        Some("CREATE") => match kind(parser, "CREATE")? {
            Kind::Table => Statement::CreateTable(ddl::table(parser)?.into()),
            Kind::View => Statement::CreateView(ddl::view(parser)?),
        },
        Some("DROP") => Statement::Drop {
            kind: kind(parser, "DROP")?,
            if_exists: parser.take("IF EXISTS"),
            name: object_name(parser)?,
        },
        Some("SET") if is_last => Statement::ShowSettings,
        Some("SET") => Statement::Set(setting(parser)?),
        Some("RESET") => Statement::Reset(if is_last { None } else { Some(parser.string()?.0) }),
        Some("SHOW") => show(parser)?,
        Some("USE") => match parser.choose(&["CATALOG default_catalog", "default_database"]) {
            Some(_) => Statement::Use,
            None => return Err(refusal("catalogs and databases are not supported", start)),
        },
        Some("EXPLAIN") => {
            const DETAILS: &[&str] = &[
                "PLAN FOR",
                "ESTIMATED_COST",
                "CHANGELOG_MODE",
                "JSON_EXECUTION_PLAN",
                "PLAN_ADVICE",
            ];
            while parser.choose(DETAILS).is_some() && parser.consume_token(&Token::Comma) {}
            Statement::Explain(job(parser)?)
        }
        Some(_) => Statement::Describe(object_name(parser)?),
        None => Statement::Run(job(parser)?),
    })
}

fn kind(parser: &mut Parser<'_>, verb: &str) -> Parsed<Kind> {
    parser.take("TEMPORARY");
    let next = parser.peek_token();
    let others = [
        "CATALOG",
        "DATABASE",
        "FUNCTION",
        "SYSTEM FUNCTION",
        "MATERIALIZED TABLE",
        "MODEL",
        "OR REPLACE",
    ];
    match parser.choose(&others) {
        Some(what) => Err(refusal(format_args!("{verb} {what} is not supported"), next.span)),
        None => Ok(if parser.expect_one(&["TABLE", "VIEW"])? == "TABLE" {
            Kind::Table
        } else {
            Kind::View
        }),
    }
}

fn show(parser: &mut Parser<'_>) -> Parsed<Statement> {
    if parser.choose(&["CREATE TABLE", "CREATE VIEW"]).is_some() {
        return Ok(Statement::ShowCreate(object_name(parser)?));
    } else if parser.choose(&["COLUMNS FROM", "COLUMNS IN"]).is_some() {
        return Ok(Statement::Describe(object_name(parser)?));
    }
    let what = parser.expect_one(&[
        "TABLES",
        "VIEWS",
        "FUNCTIONS",
        "USER FUNCTIONS",
        "CATALOGS",
        "DATABASES",
        "CURRENT CATALOG",
        "CURRENT DATABASE",
    ])?;
    Ok(Statement::Show(
        what,
        parser.take("LIKE").then(|| parser.string()).transpose()?.map(|it| it.0),
    ))
}

fn job(parser: &mut Parser<'_>) -> Parsed<Job> {
    parser.take("EXECUTE");
    if parser.choose(&["STATEMENT SET BEGIN", "BEGIN STATEMENT SET"]).is_some() {
        _ = parser.consume_token(&Token::SemiColon);
        let mut inserts = Vec::new();
        while inserts.is_empty() || !parser.take("END") {
            inserts.push(insert(parser)?);
            parser.expect_token(&Token::SemiColon)?;
        }
        return Ok(Job::Inserts(inserts));
    }
    match &parser.peek_token_ref().token {
        next if is_word(next, "INSERT") => Ok(Job::Inserts(vec![insert(parser)?])),
        next if starts_query(next) => Ok(Job::Query(parser.parse_query()?)),
        _ => parser.expected_ref(
            "a statement, such as SELECT, INSERT, CREATE TABLE or SET,",
            parser.peek_token_ref(),
        ),
    }
}

fn starts_query(token: &Token) -> bool {
    *token == Token::LParen
        || ["SELECT", "WITH", "VALUES", "TABLE"].iter().any(|word| is_word(token, word))
}

fn insert(parser: &mut Parser<'_>) -> Parsed<Insert> {
    parser.expect("INSERT INTO")?;
    let (table, mut partition) = (object_name(parser)?, Vec::new());
    if parser.take("PARTITION") {
        partition = parser.list(|parser| {
            let column = parser.name()?;
            parser.expect_token(&Token::Eq)?;
            Ok((column, parser.parse_expr()?))
        })?;
    }
    let has_columns = parser.peek_token_ref().token == Token::LParen
        && !starts_query(&parser.peek_nth_token_ref(1).token);
    let columns = if has_columns { parser.list(Parser::name)? } else { Vec::new() };
    let query = parser.parse_query()?;
    // Without the clause, the latest row of a key wins too.
    parser.take("ON CONFLICT DO DEDUPLICATE");
    Ok(Insert { table, partition, columns, query })
}
