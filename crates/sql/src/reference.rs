//! The manual's reference of functions and options, made from the tables that the code goes by.

use std::fmt::Write;

use crate::bind::AGGREGATES;
use crate::connectors::{OptionSpec, specs};
use crate::functions::LIBRARY;

/// Flink 2.3's functions that we lack.
const LACKING: &[&str] = &[
    "CUME_DIST",
    "LEAD",
    "NTILE",
    "PERCENT_RANK",
    "CURRENT_DATABASE",
    "PARSE_JSON",
    "TRY_PARSE_JSON",
    "OBJECT_OF",
    "OBJECT_UPDATE",
    "ML_PREDICT",
    "VECTOR_SEARCH",
];

/// What has a syntax of its own, by heading.
const FORMS: &[(&str, &[&str])] = &[
    (
        "Comparison and conditions",
        &[
            "=, <>, <, <=, >, >=, AND, OR, NOT",
            "a IS [NOT] NULL | TRUE | FALSE | UNKNOWN",
            "a IS [NOT] DISTINCT FROM b",
            "a [NOT] BETWEEN [SYMMETRIC] low AND high",
            "a [NOT] IN (values | query), [NOT] EXISTS (query)",
            "a < ANY | SOME | ALL (query), with any comparison",
            "CASE [a] WHEN … THEN … [ELSE …] END",
            "CAST(a AS type), TRY_CAST(a AS type)",
        ],
    ),
    ("Numbers", &["+, -, *, /, %"]),
    (
        "Text",
        &[
            "a || b",
            "s [NOT] LIKE | SIMILAR TO pattern [ESCAPE c]",
            "POSITION(part IN s)",
            "TRIM([BOTH | LEADING | TRAILING] [characters FROM] s)",
            "OVERLAY(s PLACING part FROM start [FOR length])",
            "SUBSTRING(s FROM start [FOR length])",
        ],
    ),
    (
        "Time",
        &[
            "EXTRACT(unit FROM time)",
            "FLOOR(time TO unit), CEIL(time TO unit)",
            "TIMESTAMPADD(unit, count, time), TIMESTAMPDIFF(unit, from, to)",
            "(start, end) OVERLAPS (start, end)",
        ],
    ),
    ("Collections", &["ARRAY[a, b], MAP[key, value], array[index], map[key], row.field"]),
    (
        "JSON",
        &[
            "s IS [NOT] JSON [VALUE | SCALAR | ARRAY | OBJECT]",
            "JSON_EXISTS(json, path [TRUE | FALSE | UNKNOWN | ERROR ON ERROR])",
            "JSON_VALUE(json, path [RETURNING type] [NULL | ERROR | DEFAULT a ON EMPTY | ERROR])",
            "JSON_QUERY(json, path [RETURNING type] [WITH … WRAPPER] [NULL | ERROR | EMPTY … ON EMPTY | ERROR])",
            "JSON_OBJECT([KEY] key VALUE a, … [NULL | ABSENT ON NULL])",
            "JSON_ARRAY(a, … [NULL | ABSENT ON NULL])",
        ],
    ),
];

pub fn lacks(function: &str) -> bool {
    LACKING.contains(&function)
}

fn block<'a>(page: &mut String, heading: &str, lines: impl Iterator<Item = &'a str>) {
    _ = write!(page, "\n### {heading}\n\n```text\n{}\n```\n", Vec::from_iter(lines).join("\n"));
}

fn options(page: &mut String, name: &str, prefix: &str, specs: &[&[OptionSpec]]) {
    _ = writeln!(page, "\n### `{name}`\n");
    if specs.is_empty() {
        return page.push_str("It has no options.\n");
    }
    page.push_str("| Option | Default | Meaning |\n|---|---|---|\n");
    for (key, default, meaning) in specs.concat() {
        let default = if default.is_empty() { String::new() } else { format!("`{default}`") };
        _ = writeln!(page, "| `{prefix}{key}` | {default} | {meaning} |");
    }
}

/// The text of `docs/sql-reference.md`.
pub fn page() -> String {
    let mut page = String::from(
        "# SQL reference\n\n\
         The functions and options of [SQL](sql.md). They mean what they do in Flink 2.3. This page is made from the code.\n\n\
         ## Functions\n\n\
         `NUMBER` is any numeric type, `INTEGER` any integer, and `TEMPORAL` a date, time or timestamp. `BYTES` takes text too.\n",
    );
    for (heading, groups) in LIBRARY {
        let forms = FORMS
            .iter()
            .filter(|(its_heading, _)| its_heading == heading)
            .flat_map(|(_, forms)| forms.iter().copied());
        let calls = groups.iter().copied().flatten().map(|function| function.usage);
        block(
            &mut page,
            heading,
            forms.chain(calls.filter(|usage| usage.starts_with(char::is_alphabetic))),
        );
    }
    let forms = [
        "JSON_ARRAYAGG(a [NULL | ABSENT ON NULL])",
        "JSON_OBJECTAGG([KEY] key VALUE a [NULL | ABSENT ON NULL])",
        "GROUPING(keys), GROUPING_ID(keys), GROUP_ID()",
    ];
    block(
        &mut page,
        "Aggregates",
        AGGREGATES.iter().copied().filter(|usage| !usage.starts_with("JSON")).chain(forms),
    );
    page.push_str("\nAn aggregate takes `DISTINCT`, `FILTER` and `OVER`. `LAG`, `ROW_NUMBER` and the ranks need `OVER`.\n\n## Connectors\n");
    specs::CONNECTORS.iter().for_each(|(name, specs)| options(&mut page, name, "", specs));
    page.push_str("\n## Formats\n\nWith Kafka, `key.` or `value.` goes before an option if it does before `format`.\n");
    specs::FORMATS
        .iter()
        .for_each(|(name, specs)| options(&mut page, name, &format!("{name}."), specs));
    _ = write!(
        page,
        "\n## What Flink has and we lack\n\nEach is refused by name. [The manual](sql.md#limits) has the statements and clauses.\n\n\
         - **Functions:** `{}`, and those of `BITMAP`.\n- **Options:** `{}`.\n",
        LACKING.join("`, `"),
        specs::LACKING.join("`, `"),
    );
    page
}
