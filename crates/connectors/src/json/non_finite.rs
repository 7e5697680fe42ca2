//! The bare `NaN` and `Infinity` that Python writes, though they are not JSON.
//!
//! A line is looked at here only after it has failed to parse, so good lines pay nothing.

const WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// A number that can be passed over, and that no field can take. The spaces keep it to itself.
const UNREADABLE: &str = " 1e999 ";

/// The line with each such word replaced by what `respell` gives for it, if it has any.
#[cold]
pub(super) fn respelt(line: &str, respell: fn(&str) -> String) -> Option<String> {
    let (mut json, mut copied, mut at) = (String::new(), 0, 0);
    let mut in_string = false;
    while let Some(rest @ [byte, ..]) = line.as_bytes().get(at..) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            _ if in_string => {}
            _ if let Some(word) = WORDS.iter().find(|word| rest.starts_with(word.as_bytes())) => {
                json.extend([&line[copied..at], &respell(word)]);
                copied = at + word.len();
                at = copied - 1;
            }
            _ => {}
        }
        at += 1;
    }
    (copied > 0).then(|| json + &line[copied..])
}

/// For selected fields, which read `"NaN"` as CSV would.
pub(super) fn as_string(word: &str) -> String {
    format!("\"{word}\"")
}

/// For a type's own fields, none of which may get a value that the line does not have.
pub(super) fn as_unreadable(_: &str) -> String {
    UNREADABLE.to_owned()
}

/// Whether an error at this column is about a word that was made unreadable.
pub(super) fn is_at(line: &str, column: usize) -> bool {
    line.get(..column).is_some_and(|read| read.trim_end().ends_with(UNREADABLE.trim_end()))
}
