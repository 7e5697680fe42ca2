//! `chainring sql`: runs a script, or reads statements from a terminal.

mod formats;
mod live;
mod runner;
mod shell;
mod table;

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use chainring::{Env, Fallible, Permanent};
use chainring_chain::describe;
use chainring_sql::{MAX_SCRIPT_BYTES, Script};
use clap::Parser;
use encoding_rs_io::DecodeReaderBytesBuilder;
use formats::Format;
use runner::Runner;

/// Run a script in Flink's SQL. With no script, on a terminal, it is a shell.
#[derive(Parser)]
#[command(name = "chainring sql", bin_name = "chainring sql")]
struct Arguments {
    /// A file of statements; `-` is standard input
    script: Option<PathBuf>,
    /// Statements to run, after those of the script
    #[arg(short = 'e', value_name = "STATEMENTS", allow_hyphen_values = true)]
    statements: Vec<String>,
    /// How the rows of a query are printed
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// A script's name and text. Flink's workers get these, as they may not have its file.
    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true)]
    inline: Vec<String>,
}

pub fn is_asked_for() -> bool {
    Env::command_line().is_ok_and(|line| line.get(1).is_some_and(|word| word == "sql"))
}

pub fn run() -> ExitCode {
    chainring::exit_code(run_scripts().or_else(|error| -> Fallible {
        let may_pass = match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            // A reader such as `head` has seen all that it wants.
            Some(ErrorKind::BrokenPipe) => return Ok(()),
            Some(ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::InvalidData) => {
                false
            }
            Some(_) => true,
            None => match error.downcast_ref::<chainring::Error>() {
                Some(of_job) => !of_job.is_permanent(),
                None => {
                    error.downcast_ref().is_some_and(|it: &chainring_sql::Error| !it.is_permanent())
                }
            },
        };
        let message = describe(&*error);
        Err(if may_pass { message.into() } else { Permanent::new(message).into() })
    }))
}

fn run_scripts() -> Result<()> {
    let (mut env, arguments) = Env::from_args_with(|line| Arguments::try_parse_from(&line[1..]))?;
    let is_alone = arguments.statements.is_empty() && arguments.inline.is_empty();
    let mut scripts = match &arguments.script {
        None if is_alone && io::stdin().is_terminal() => {
            return shell::run(Runner::new(env, "shell", arguments.format));
        }
        None if !is_alone => Vec::new(),
        Some(file) if file != Path::new("-") => {
            let text = File::open(file)
                .and_then(read)
                .with_context(|| format!("cannot read {}", file.display()))?;
            vec![[file.display().to_string(), text]]
        }
        _ => vec![["stdin".to_owned(), read(io::stdin()).context("cannot read standard input")?]],
    };
    scripts.extend(arguments.statements.into_iter().map(|text| ["-e".to_owned(), text]));
    scripts.extend(arguments.inline.as_chunks().0.iter().cloned());

    let inline = scripts.iter().flat_map(|[name, text]| ["--inline", name, text]);
    env.set_worker_arguments(["sql"].into_iter().chain(inline).map(Into::into).collect());
    let stem = Path::new(&scripts[0][0]).file_stem().unwrap_or_default().to_string_lossy();
    let name = if stem == "-e" { "sql" } else { &stem };
    let scripts = Vec::from_iter(scripts.iter().map(|[name, text]| Script::new(name, text)));
    Runner::new(env, name, arguments.format).run(&scripts)
}

/// It stops just past the limit, for which the parser then refuses the script.
fn read(input: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(input);
    text.take(MAX_SCRIPT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SCRIPT_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    String::from_utf8(bytes)
        .map_err(|_| io::Error::new(ErrorKind::InvalidData, "it is not UTF-8; save it as that"))
}
