//! The bare `NaN` and `Infinity` that Python writes, or C's `nan` and `inf`. None is JSON.
//!
//! A line is looked at here only after it has failed to parse, so good lines pay nothing.

/// In any case, and the longer before the shorter.
const WORDS: [&str; 6] = ["NaN", "-NaN", "Infinity", "-Infinity", "inf", "-inf"];

/// A number that serde_json can skip but that no field can hold. The spaces keep it from merging
/// with its neighbours.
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
            _ if let Some(word) = WORDS.iter().find(|word| starts_with(rest, word)) => {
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

fn starts_with(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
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
