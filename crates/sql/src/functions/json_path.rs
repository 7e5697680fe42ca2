//! Paths into JSON text, such as `strict $.a[0]`. Numbers keep the digits that they are written with.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::data::Fault;
use crate::data::text::json::write_string;

/// Deeper JSON is taken to be broken.
const DEEPEST: usize = 128;

/// A compiled path.
pub struct JsonPath {
    /// Whether it is an error, and not just empty, if nothing is there.
    is_strict: bool,
    steps: Vec<Step>,
}

enum Step {
    Member(String),
    /// From the end if it is negative.
    Index(i64),
    Wildcard,
    /// The value and all within it, for the `..` before another step.
    Descendants,
}

/// What a path leads to.
pub enum Found<'a> {
    One(&'a RawValue),
    /// All that a path with a wildcard leads to.
    Many(Vec<&'a RawValue>),
    Empty,
    Error,
}

fn members(json: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    json.get().starts_with('{').then(|| serde_json::from_str(json.get()).ok())?
}

fn elements(json: &RawValue) -> Option<Vec<&RawValue>> {
    json.get().starts_with('[').then(|| serde_json::from_str(json.get()).ok())?
}

fn children(json: &RawValue) -> Vec<&RawValue> {
    elements(json).or_else(|| Some(members(json)?.into_values().collect())).unwrap_or_default()
}

fn descendants(json: &RawValue, depth: usize) -> Vec<&RawValue> {
    let within = children(json)
        .into_iter()
        .filter(|_| depth < DEEPEST)
        .flat_map(|it| descendants(it, depth + 1));
    [json].into_iter().chain(within).collect()
}

impl JsonPath {
    pub fn new(path: &str) -> Result<Self, Fault> {
        let (mode, rest) = path.split_once('$').unwrap_or((path, "?"));
        let mode = mode.trim().to_ascii_lowercase();
        let steps =
            Self::steps(rest.trim_end()).filter(|_| ["", "lax", "strict"].contains(&&*mode));
        let unsupported = || {
            Fault::new(format_args!(
                "the JSON path '{path}' is not supported; a path has steps such as $.name, ['a name'], [0], [*] and ..name"
            ))
        };
        Ok(Self { is_strict: mode != "lax", steps: steps.ok_or_else(unsupported)? })
    }

    fn steps(mut rest: &str) -> Option<Vec<Step>> {
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = if rest.starts_with("..") {
                (Step::Descendants, &rest[1..])
            } else if let Some(quoted) =
                ["['", "[\"", ".['"].iter().find(|it| rest.starts_with(**it))
            {
                let end = format!("{}]", &quoted[quoted.len() - 1..]);
                rest[quoted.len()..]
                    .split_once(&end)
                    .map(|(name, after)| (Step::Member(name.into()), after))?
            } else if let Some(bracketed) = rest.trim_start_matches('.').strip_prefix('[') {
                let (index, after) = bracketed.split_once(']')?;
                (
                    if index == "*" {
                        Step::Wildcard
                    } else {
                        Step::Index(index.trim().parse().ok()?)
                    },
                    after,
                )
            } else {
                let dotted = rest.strip_prefix('.')?;
                match dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len())) {
                    (name, _) if name.is_empty() || name.contains([' ', '(']) => return None,
                    ("*", after) => (Step::Wildcard, after),
                    (name, after) => (Step::Member(name.into()), after),
                }
            };
            steps.push(step);
            rest = after;
        }
        Some(steps)
    }

    pub fn is_strict(&self) -> bool {
        self.is_strict
    }

    pub fn find<'a>(&self, text: &'a str) -> Found<'a> {
        let Ok(root) = serde_json::from_str(text) else {
            return if self.is_strict { Found::Error } else { Found::Empty };
        };
        let follow = |found: Vec<&'a RawValue>, step: &Step| {
            Vec::from_iter(found.into_iter().flat_map(|json| match step {
                Step::Member(name) => {
                    Vec::from_iter(members(json).and_then(|mut all| all.remove(name)))
                }
                Step::Index(index) => Vec::from_iter(elements(json).and_then(|all| {
                    all.get(if *index < 0 { all.len() as i64 + index } else { *index } as usize)
                        .copied()
                })),
                Step::Wildcard => children(json),
                Step::Descendants => descendants(json, 0),
            }))
        };
        let fork =
            self.steps.iter().position(|step| matches!(step, Step::Wildcard | Step::Descendants));
        let (definite, rest) = self.steps.split_at(fork.unwrap_or(self.steps.len()));
        let found = definite.iter().fold(vec![root], follow);
        match found[..] {
            [_] if fork.is_some() => Found::Many(rest.iter().fold(found, follow)),
            [one] if one.get() != "null" => Found::One(one),
            _ if self.is_strict => Found::Error,
            _ => Found::Empty,
        }
    }
}

/// Appends JSON without spaces, and with the keys of its objects sorted.
pub fn write_compact(out: &mut String, json: &RawValue, depth: usize) -> Result<(), Fault> {
    if depth > DEEPEST {
        return Err(Fault::new(format_args!("the JSON is nested more than {DEEPEST} deep")));
    }
    if let Some(members) = members(json) {
        out.push('{');
        for (index, (name, value)) in members.into_iter().enumerate() {
            out.push_str(if index > 0 { "," } else { "" });
            write_string(out, &name);
            out.push(':');
            write_compact(out, value, depth + 1)?;
        }
        out.push('}');
    } else if let Some(elements) = elements(json) {
        write_array(out, &elements, depth)?;
    } else if let Ok(text) = serde_json::from_str::<String>(json.get()) {
        write_string(out, &text);
    } else {
        out.push_str(json.get());
    }
    Ok(())
}

pub fn write_array(out: &mut String, elements: &[&RawValue], depth: usize) -> Result<(), Fault> {
    out.push('[');
    for (index, element) in elements.iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        write_compact(out, element, depth + 1)?;
    }
    out.push(']');
    Ok(())
}
