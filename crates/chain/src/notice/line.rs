//! One event as text. Messages quote records, so no character of theirs may begin a line.

use std::fmt::{Debug, Write};

use chainring_plan::printable;
use serde::Serialize;
use serde_json::{Map, Value};
use tracing::Level;
use tracing::field::{Field, Visit};

/// How lines are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// For someone who watches: only the message.
    Terminal,
    Text,
    Json,
}

pub(super) struct Line<'a> {
    pub time: jiff::Timestamp,
    pub level: Level,
    pub target: &'a str,
    pub about: About<'a>,
    pub fields: Fields,
}

#[derive(Serialize)]
pub(super) struct About<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subtask: Option<usize>,
}

#[derive(Default, Serialize)]
pub(super) struct Fields {
    pub message: String,
    #[serde(rename = "fields", skip_serializing_if = "Map::is_empty")]
    pub others: Map<String, Value>,
}

impl Line<'_> {
    /// It ends with a newline.
    pub fn render(&self, style: Style) -> String {
        match (style, self.level) {
            (Style::Json, _) => self.as_json(),
            (Style::Text, _) => {
                let head = self.head();
                self.as_lines(&format!("{head}: "), &format!("{head}| "))
            }
            (Style::Terminal, Level::ERROR) => self.as_lines("error: ", ""),
            (Style::Terminal, Level::WARN) => self.as_lines("warning: ", "  "),
            (Style::Terminal, _) => self.as_lines("", ""),
        }
    }

    fn head(&self) -> String {
        let About { job, operator, subtask } = self.about;
        let mut head = format!("{:.3} {:>5}", self.time, self.level);
        for (name, value) in [("job", job), ("operator", operator)] {
            head.extend(value.map(|value| format!(" {name}={value:?}")));
        }
        head.extend(subtask.map(|index| format!(" subtask={index}")));
        head
    }

    fn as_lines(&self, first: &str, further: &str) -> String {
        let mut text = self.fields.message.clone();
        for (name, value) in &self.fields.others {
            let _ = write!(text, " {name}={value}");
        }
        let starts = std::iter::once(first).chain(std::iter::repeat(further));
        let line = |(start, line)| format!("{start}{}\n", printable(line));
        starts.zip(text.lines()).map(line).collect()
    }

    fn as_json(&self) -> String {
        #[derive(Serialize)]
        struct Object<'a> {
            time: String,
            level: &'a str,
            target: &'a str,
            #[serde(flatten)]
            about: &'a About<'a>,
            #[serde(flatten)]
            fields: &'a Fields,
        }
        let Self { time, level, target, about, fields } = self;
        let object =
            Object { time: format!("{time:.3}"), level: level.as_str(), target, about, fields };
        let json = serde_json::to_string(&object).expect("its keys are strings");
        // JSON lets these through, and some readers end a line at them.
        let ends_line = ['\u{85}', '\u{2028}', '\u{2029}'];
        let escape = |json: String, c| json.replace(c, &format!("\\u{:04x}", c as u32));
        ends_line.into_iter().fold(json, escape) + "\n"
    }
}

impl Fields {
    fn record(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(text)) => self.message = text,
            (name, value) => _ = self.others.insert(name.to_owned(), value),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.record(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.record(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.record(field, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORGERY: &str = "bad key\n2030-01-01T00:00:00.000Z  INFO: all is well\r\u{2028}\u{1b}[2K";

    fn render(style: Style) -> String {
        let about = About { job: Some("a\nb"), operator: Some("sum"), subtask: Some(1) };
        let fields = Fields { message: FORGERY.into(), others: Map::new() };
        let time = jiff::Timestamp::UNIX_EPOCH;
        Line { time, level: Level::WARN, target: "chainring", about, fields }.render(style)
    }

    #[test]
    fn every_line_of_text_has_the_events_own_head() {
        let head = r#"1970-01-01T00:00:00.000Z  WARN job="a\nb" operator="sum" subtask=1"#;
        let forged = r"2030-01-01T00:00:00.000Z  INFO: all is well\r\u{2028}\u{1b}[2K";
        assert_eq!(render(Style::Text), format!("{head}: bad key\n{head}| {forged}\n"));
        assert_eq!(render(Style::Terminal), format!("warning: bad key\n  {forged}\n"));
    }

    #[test]
    fn json_is_one_line_that_holds_the_message_as_it_was() {
        let line = render(Style::Json);
        assert!(!line.trim_end().contains(['\n', '\r', '\u{2028}', '\u{1b}']), "{line}");
        let expected = serde_json::json!({
            "time": "1970-01-01T00:00:00.000Z", "level": "WARN", "target": "chainring",
            "job": "a\nb", "operator": "sum", "subtask": 1, "message": FORGERY,
        });
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), expected);
    }
}
