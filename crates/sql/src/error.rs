//! Mistakes in a script, and the places that they point at.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use chainring_chain::{BoxError, Permanence};
use chainring_plan::{Site, closest, printable};
use parking_lot::Mutex;
use sqlparser::tokenizer::{Location, Span};

use crate::secrets;

/// The result of reading or planning a statement.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Some statements, and what to call them in messages.
#[derive(Debug)]
pub struct Script {
    name: &'static str,
    text: String,
    /// The offset of each line's start.
    lines: Vec<usize>,
}

/// Plans name their scripts as they name Rust's source files, which live as long as the program.
fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

impl Script {
    /// `name` is typically that of its file.
    pub fn new(name: &str, text: impl Into<String>) -> Arc<Self> {
        let text = text.into();
        let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Arc::new(Self { name: interned(name), text, lines })
    }

    pub(crate) fn whole(self: &Arc<Self>) -> Place {
        Place { script: self.clone(), range: 0..self.text.len() }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Lines and columns count from 1, and columns count characters.
    pub(crate) fn offset(&self, Location { line, column }: Location) -> usize {
        let start =
            self.lines.get((line as usize).saturating_sub(1)).map_or(self.text.len(), |it| *it);
        let (rest, skipped) = (&self.text[start..], (column as usize).saturating_sub(1));
        start
            + match rest.get(..skipped) {
                Some(before) if before.is_ascii() => skipped,
                _ => rest.char_indices().nth(skipped).map_or(rest.len(), |(at, _)| at),
            }
    }

    pub(crate) fn place(self: &Arc<Self>, span: Span) -> Place {
        let start = self.offset(span.start);
        Place { script: self.clone(), range: start..self.offset(span.end).max(start) }
    }
}

/// A piece of a script. All places are equal, so that they never tell two plans apart.
#[derive(Clone)]
pub struct Place {
    script: Arc<Script>,
    range: Range<usize>,
}

impl Place {
    pub(crate) fn script(&self) -> &Arc<Script> {
        &self.script
    }

    pub(crate) fn text(&self) -> &str {
        &self.script.text[self.range.clone()]
    }

    /// All of the script after it.
    pub(crate) fn rest(&self) -> Self {
        Self { script: self.script.clone(), range: self.range.end..self.script.text.len() }
    }

    /// Its text on one line, shortened if it is long.
    pub(crate) fn excerpt(&self) -> String {
        let words = Vec::from_iter(self.text().split_whitespace().take(60));
        shortened(&words.join(" "), 100)
    }

    /// The parser's spans leave out brackets at either end. This takes them in.
    pub(crate) fn balanced(mut self) -> Self {
        let (mut open, mut unopened, mut is_quoted) = (0, 0, false);
        for mark in self.text().bytes() {
            match mark {
                b'\'' => is_quoted = !is_quoted,
                b'(' | b'[' if !is_quoted => open += 1,
                b')' | b']' if !is_quoted && open > 0 => open -= 1,
                b')' | b']' if !is_quoted => unopened += 1,
                _ => {}
            }
        }
        let text = &self.script.text;
        for _ in 0..open {
            let rest = text[self.range.end..].trim_start().strip_prefix([')', ']']);
            self.range.end = rest.map_or(self.range.end, |rest| text.len() - rest.len());
        }
        for _ in 0..unopened {
            let before = text[..self.range.start].trim_end().strip_suffix(['(', '[']);
            self.range.start = before.map_or(self.range.start, str::len);
        }
        self
    }

    /// From 0.
    fn line(&self) -> usize {
        self.script.lines.partition_point(|start| *start <= self.range.start) - 1
    }

    pub(crate) fn site(&self) -> Site {
        Site::new(self.script.name, self.line() as u32 + 1)
    }

    pub(crate) fn error(&self, message: impl fmt::Display) -> Error {
        Error::new(message).at(self)
    }

    /// For what Flink may have and we do not.
    pub(crate) fn unsupported(&self, what: impl fmt::Display) -> Error {
        self.error(format_args!("{what} is not supported"))
    }
}

pub(crate) fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// `job.sql:3:8`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let before = &self.script.text[self.script.lines[self.line()]..self.range.start];
        write!(f, "{}:{}:{}", self.script.name, self.line() + 1, before.chars().count() + 1)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Place {}

impl PartialOrd for Place {
    fn partial_cmp(&self, _: &Self) -> Option<std::cmp::Ordering> {
        Some(std::cmp::Ordering::Equal)
    }
}

impl std::hash::Hash for Place {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// Why a statement is refused. `Display` quotes the script.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    help: Option<String>,
    place: Option<Place>,
    permanence: Permanence,
}

impl Error {
    /// One that has no place yet.
    pub fn new(message: impl fmt::Display) -> Self {
        let (message, permanence) = (message.to_string(), Permanence::Permanent);
        Self(Box::new(Details { message, help: None, place: None, permanence }))
    }

    /// For an input that could not be read while planning, which need not be the script's fault.
    pub(crate) fn of_input(cause: BoxError) -> Self {
        let mut error = Self::new(&cause);
        error.0.permanence = Permanence::of(&*cause);
        error
    }

    /// Whether the same script would meet it again.
    pub fn is_permanent(&self) -> bool {
        self.0.permanence == Permanence::Permanent
    }

    /// Says how to mend it.
    #[must_use]
    pub fn help(mut self, fix: impl fmt::Display) -> Self {
        self.0.help = Some(fix.to_string());
        self
    }

    /// Places it, unless it has a place already.
    pub(crate) fn at(mut self, place: &Place) -> Self {
        self.0.place.get_or_insert_with(|| place.clone());
        self
    }

    /// Helps with the likeliest of the `known` names, or else with a list of them.
    pub(crate) fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known = Vec::from_iter(known);
        let other_case = known.iter().find(|it| it.eq_ignore_ascii_case(name));
        match (other_case, closest(name, known.iter().copied())) {
            (Some(meant), _) => self.help(format_args!("case matters: did you mean `{meant}`?")),
            (_, Some(meant)) => self.help(format_args!("did you mean `{meant}`?")),
            _ if (1..=20).contains(&known.len()) => {
                self.help(format_args!("expected one of `{}`", known.join("`, `")))
            }
            _ => self,
        }
    }
}

/// The binder and the planner check all that DataFusion does, so its own words are never needed.
impl From<datafusion_common::DataFusionError> for Error {
    fn from(_: datafusion_common::DataFusionError) -> Self {
        Self::new("this form of query is not supported")
            .help("write its subqueries as joins, or split it into views")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, help, place, .. } = &*self.0;
        let mut group =
            annotate_snippets::Group::with_title(Level::ERROR.primary_title(printable(message)));
        if let Some(Place { script, range }) = place {
            let source = Snippet::source(secrets::masked(&script.text)).path(script.name);
            group = group.element(source.annotation(AnnotationKind::Primary.span(range.clone())));
        }
        let group = group.elements(help.iter().map(|help| Level::HELP.message(printable(help))));
        // Whoever prints an error says that it is one.
        f.write_str(Renderer::plain().render(&[group]).trim_start_matches("error: "))
    }
}

impl std::error::Error for Error {}
