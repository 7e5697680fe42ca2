//! Takes the job flags out of a command line, and leaves the rest for any other parser.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use chainring_monitor::tuner::Consent;
use chainring_plan::{Origin, Settings, closest, keys};
use encoding_rs_io::DecodeReaderBytes;

use super::explain::Format;
use super::flink::FlinkFlags;
use crate::{Error, Result};

const HELP: &str = "\
Job flags:
  -p N                     Default parallelism; `auto` is the number of cores [default: 1]
  -D KEY=VALUE             A setting, under Flink's key where it has one; beats --config
  --config FILE            Flink's config.yaml or flink-conf.yaml
  --explain[=FORMAT]       Print the plan and run nothing: text, json, dot or flink
  --ui[=HOST:PORT]         Serve the web page, REST and metrics [default: 127.0.0.1:8081]
  --tune[=CONSENT]         Find the best plan on this input, and write nothing; CONSENT: reordering,copies
  --checkpoint-dir DIR     Checkpoint there, and resume from the newest checkpoint found there
  --from-savepoint PATH    Start from this savepoint
  --standby                Wait until no other process has the checkpoint directory, then take over
  --rehearse               Load the newest checkpoint, say what would be refused, and change nothing
  --flink URL              Run on the Flink cluster at this REST address, and wait for the end
  --flink-detach           With --flink: print the job's id and exit once it is submitted
  --flink-jar FILE         Write the job as a jar for `flink run`
  -h, --help               Print this help
";

const LONG_FLAGS: [&str; 12] = [
    "--config",
    "--explain",
    "--ui",
    "--tune",
    "--checkpoint-dir",
    "--from-savepoint",
    "--standby",
    "--rehearse",
    "--flink",
    "--flink-detach",
    "--flink-jar",
    "--help",
];

/// The flags that are not settings.
#[derive(Clone, Default)]
pub(super) struct Flags {
    /// Whether the job is the whole program, and so may use the terminal and handle signals.
    pub owns_process: bool,
    pub help: bool,
    pub explain: Option<Format>,
    pub ui: Option<String>,
    pub tune: Option<Consent>,
    pub standby: bool,
    pub rehearse: bool,
    pub flink: FlinkFlags,
    /// What is left for the program, which each worker on a cluster gets too.
    pub own_arguments: Vec<OsString>,
}

impl Flags {
    /// Gives the flags, the settings, and the other arguments with the program's name first.
    pub fn take(
        args: impl IntoIterator<Item = OsString>,
    ) -> Result<(Self, Settings, Vec<OsString>)> {
        let mut args = args.into_iter();
        let mut flags = Self { owns_process: true, ..Self::default() };
        let (mut settings, mut rest) = (Settings::default(), Vec::from_iter(args.next()));
        while let Some(arg) = args.next() {
            let (name, attached) = split(arg.to_str().unwrap_or_default());
            let mut value = || match attached {
                Some(value) => value_of(name, Some(value.into())),
                None => value_of(name, args.next()),
            };
            let mut set = |key, flag, value: String| {
                settings.set(key, &value, Origin::Flag(flag)).map_err(Error::host)
            };
            match name {
                "-p" => set(keys::PARALLELISM.name, "-p", subtasks(value()?))?,
                "--checkpoint-dir" => set(keys::CHECKPOINT_DIR.name, "--checkpoint-dir", value()?)?,
                "--from-savepoint" => set(keys::RECOVERY_PATH.name, "--from-savepoint", value()?)?,
                "-D" => settings.define(&value()?, Origin::Flag("-D")).map_err(Error::host)?,
                "--config" => load(&mut settings, &value()?)?,
                "--explain" => flags.explain = Some(attached.unwrap_or("text").parse()?),
                "--ui" => flags.ui = Some(attached.unwrap_or("127.0.0.1:8081").to_owned()),
                "--tune" => flags.tune = Some(consent(attached.unwrap_or_default())?),
                "--standby" if attached.is_none() => flags.standby = true,
                "--rehearse" if attached.is_none() => flags.rehearse = true,
                "--flink" => flags.flink.url = Some(value()?),
                "--flink-jar" => flags.flink.jar = Some(value()?.into()),
                "--flink-detach" if attached.is_none() => flags.flink.detach = true,
                "--" => {
                    rest.push(arg);
                    rest.extend(args.by_ref());
                }
                _ => {
                    flags.help |= name == "--help" || name == "-h";
                    rest.push(arg);
                }
            }
        }
        if flags.flink.detach && flags.flink.url.is_none() {
            return Err(Error::usage("--flink-detach needs --flink URL"));
        }
        let local = [
            ("--tune", flags.tune.is_some()),
            ("--standby", flags.standby),
            ("--rehearse", flags.rehearse),
        ];
        if let Some((flag, _)) = local.iter().find(|(_, is_set)| *is_set && flags.flink.is_wanted())
        {
            return Err(Error::usage(format!(
                "{flag} runs in this process, so it cannot go with --flink"
            )));
        }
        flags.own_arguments = rest.iter().skip(1).cloned().collect();
        Ok((flags, settings, rest))
    }
}

/// A flag's name, and the value that is joined to it as in `--ui=x`, `-p4` or `-Dk=v`.
fn split(arg: &str) -> (&str, Option<&str>) {
    match arg.split_at_checked(2) {
        Some(("--", _)) => arg.split_once('=').map_or((arg, None), |(name, it)| (name, Some(it))),
        Some((name @ ("-p" | "-D"), value)) if !value.is_empty() => {
            (name, Some(value.strip_prefix('=').unwrap_or(value)))
        }
        _ => (arg, None),
    }
}

fn value_of(flag: &str, next: Option<OsString>) -> Result<String> {
    match next.map(OsString::into_string) {
        Some(Ok(value)) if !value.is_empty() && !value.starts_with("--") => Ok(value),
        Some(Err(value)) => Err(Error::usage(format!("{flag} {value:?} is not valid UTF-8"))),
        _ => Err(Error::usage(format!("{flag} needs a value; see --help"))),
    }
}

fn subtasks(value: String) -> String {
    match value.as_str() {
        "auto" => std::thread::available_parallelism().map_or(1, usize::from).to_string(),
        _ => value,
    }
}

fn consent(words: &str) -> Result<Consent> {
    words.parse().map_err(|why| Error::usage(format!("--tune: {why}")))
}

fn load(settings: &mut Settings, file: &str) -> Result {
    let text = File::open(file)
        .and_then(|file| io::read_to_string(DecodeReaderBytes::new(file)))
        .map_err(|error| Error::usage(format!("cannot read --config {file}: {error}")))?;
    settings.load(&text, file).map_err(Error::host)
}

/// The parser of a program that has no arguments of its own.
pub(super) fn no_other_arguments(args: Vec<OsString>) -> Result<(), String> {
    let [program, first, ..] = &args[..] else { return Ok(()) };
    let (program, first) = (Path::new(program).file_name().unwrap_or_default(), first.display());
    Err(match closest(&first.to_string(), LONG_FLAGS) {
        _ if args.iter().any(|arg| arg == "--help" || arg == "-h") => {
            format!("Usage: {} [JOB FLAGS]", program.display())
        }
        Some(meant) => format!("unexpected argument `{first}`; did you mean {meant}?"),
        None => format!("unexpected argument `{first}`; see --help"),
    })
}

pub(super) fn help(own: Option<&str>) -> String {
    own.map_or(HELP.to_owned(), |own| format!("{}\n\n{HELP}", own.trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(line: &str) -> Result<(Flags, Settings, Vec<OsString>)> {
        Flags::take(line.split(' ').map(OsString::from))
    }

    #[test]
    fn leaves_the_programs_own_arguments() {
        let line = "job in.csv -p 3 --key k -Dpipeline.name=a=b --ui --checkpoint-dir=c -- -p 9";
        let (flags, settings, rest) = take(line).unwrap();
        assert_eq!(rest, ["job", "in.csv", "--key", "k", "--", "-p", "9"]);
        assert_eq!(flags.ui.as_deref(), Some("127.0.0.1:8081"));
        assert_eq!(settings.get(&keys::PARALLELISM), 3);
        assert_eq!(settings.get(&keys::PIPELINE_NAME).as_deref(), Some("a=b"));
        assert_eq!(settings.get(&keys::CHECKPOINT_DIR).as_deref(), Some("c"));
    }

    #[test]
    fn says_what_is_wrong_with_a_flag() {
        for (line, expected) in [
            ("job -p", "-p needs a value"),
            ("job --checkpoint-dir --ui", "--checkpoint-dir needs a value"),
            ("job --from-savepoint=", "--from-savepoint needs a value"),
            ("job --tune --flink-jar job.jar", "cannot go with --flink"),
            ("job --flink-detach", "needs --flink URL"),
            ("job -p0", "parallelism.default is `0`"),
            ("job -D paralelism.default=2", "parallelism.default"),
            ("job --explain=yaml", "text, json, dot or flink"),
            ("job --tune=all", "`all` is neither `reordering` nor `copies`"),
            ("job --config no-such.yaml", "cannot read --config no-such.yaml"),
        ] {
            let message = take(line).err().expect(line).to_string();
            assert!(message.contains(expected), "{line}: {message}");
        }
        let misspelt = no_other_arguments(vec!["job".into(), "--explian".into()]);
        assert!(misspelt.unwrap_err().contains("did you mean --explain?"));
    }
}
