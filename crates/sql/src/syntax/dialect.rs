//! Flink's dialect, as `sqlparser` sees it.

use sqlparser::ast::Expr;
use sqlparser::dialect::Dialect;
use sqlparser::parser::Parser;

use super::{Parsed, forms};

/// The quote of a name that stands for a form of syntax. No script can spell one.
pub const FORM: char = '$';

/// The table function whose argument is a subquery before `MATCH_RECOGNIZE`.
pub const QUERY_AS_TABLE: &str = "QUERY";

/// The pattern variable whose definition is the interval of `WITHIN`.
pub const WITHIN: &str = "WITHIN";

#[derive(Debug)]
pub struct Flink;

macro_rules! supports {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Flink {
    fn is_delimited_identifier_start(&self, mark: char) -> bool {
        mark == '`'
    }

    fn is_identifier_start(&self, mark: char) -> bool {
        mark.is_alphabetic() || mark == '_'
    }

    fn is_identifier_part(&self, mark: char) -> bool {
        mark.is_alphanumeric() || mark == '_' || mark == '$'
    }

    fn parse_prefix(&self, parser: &mut Parser<'_>) -> Option<Parsed<Expr>> {
        forms::prefix(parser)
    }

    fn parse_infix(
        &self,
        parser: &mut Parser<'_>,
        left: &Expr,
        precedence: u8,
    ) -> Option<Parsed<Expr>> {
        forms::infix(parser, left, precedence)
    }

    supports! {
        require_interval_qualifier
        supports_filter_during_aggregation
        supports_group_by_expr
        supports_match_recognize
        supports_parens_around_table_factor
        supports_table_versioning
        supports_unicode_string_literal
        supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}
