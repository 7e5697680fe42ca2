//! Statements from a terminal, with history and editing.

use anyhow::Result;
use chainring_plan::printable;
use chainring_sql::{Script, has_secret, is_complete};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Editor, Helper};

use super::runner::Runner;

/// Makes Enter start a new line until a statement has its `;`.
struct Statements;

fn is_exit(input: &str) -> bool {
    ["exit", "quit"]
        .iter()
        .any(|word| input.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

impl Validator for Statements {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        let is_whole = input.trim().is_empty() || is_exit(input) || is_complete(input);
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Statements {
    type Candidate = String;
}

impl Hinter for Statements {
    type Hint = String;
}

impl Highlighter for Statements {}

impl Helper for Statements {}

pub fn run(mut runner: Runner) -> Result<()> {
    let mut editor = Editor::new()?;
    editor.set_helper(Some(Statements));
    // The shell works without a history, so a file that cannot be read or written is no error.
    let history = std::env::home_dir().unwrap_or_default().join(".chainring_sql_history");
    let _ = editor.load_history(&history);
    eprintln!("End each statement with `;`. Ctrl-C ends a query, and Ctrl-D the shell.");
    loop {
        let input = match editor.readline("sql> ") {
            Ok(input) if !is_exit(&input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Ok(_) | Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        if !has_secret(&input) && editor.add_history_entry(&input)? {
            let _ = editor.append_history(&history);
        }
        if let Err(error) = runner.run(&[Script::new("shell", input)]) {
            format!("error: {}", chainring_chain::describe(&*error))
                .lines()
                .for_each(|line| eprintln!("{}", printable(line)));
        }
    }
}
