//! The command line, without the job flags.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chainring::io::{DateOrder, DecimalMark, EpochUnit, Quoting};
use chainring::time::parse_duration;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::input::Format;

/// Writes a count and a sum for each key and window of event time, as lines of JSON.
#[derive(clap::Parser)]
#[command(name = "rollup")]
pub struct Args {
    /// Files, patterns or directories of .csv, .tsv or .jsonl, also as .gz or .zst; or, if
    /// built with the feature `kafka`, kafka://HOST:PORT/TOPIC[?PROPERTY=VALUE&...]
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    /// The event time: RFC 3339, `2019-03-23 20:21:09` in --time-zone, or epoch milliseconds
    #[arg(long, value_name = "FIELD")]
    pub time: String,

    /// What to group by; in JSON, `a.b` is a nested field
    #[arg(long, value_name = "FIELD")]
    pub key: String,

    /// The number to add up; an empty, null or NA one is counted and adds nothing
    #[arg(long, value_name = "FIELD")]
    pub sum: String,

    /// The length of a window, such as 30s, 10m, 1h or 1d
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub window: Duration,

    /// How often a window starts [default: its length]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub slide: Option<Duration>,

    /// The zone of times without an offset, and whose clocks the windows follow, such as
    /// America/New_York or +05:30; a window of 1d then runs from midnight to midnight
    #[arg(long, value_name = "ZONE", default_value = "UTC", allow_hyphen_values = true)]
    pub time_zone: String,

    /// How far a record may be behind the newest of its file
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "0")]
    pub out_of_order: Duration,

    /// Read no faster than this, over all inputs
    #[arg(long, value_name = "RECORDS_PER_SECOND")]
    pub rate: Option<f64>,

    /// Keep reading files as they come and grow, and look for that this often, such as 1s
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub follow: Option<Duration>,

    /// Stop at the end that a topic has at the job's first start
    #[arg(long)]
    pub bounded: bool,

    /// Write part files there, in place of standard output; or, if built with the feature, to
    /// kafka://HOST:PORT/TOPIC or postgres://USER@HOST/DB?table=NAME; exactly once with
    /// --checkpoint-dir
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,

    /// Count and skip records that cannot be read, where they would fail the job
    #[arg(long)]
    pub skip_bad: bool,

    /// The format of all inputs, such as /dev/stdin [default: by their names]
    #[arg(long)]
    pub format: Option<Format>,

    /// What 03/04/2019 means [default: as each file's other dates show]
    #[arg(long, ignore_case = true, value_parser = one_of(&[
        ("DayFirst", DateOrder::DayFirst),
        ("MonthFirst", DateOrder::MonthFirst),
    ]))]
    pub date_order: Option<DateOrder>,

    /// What sets off a fraction in CSV [default: as each file's other numbers show]
    #[arg(long, ignore_case = true, value_parser = one_of(&[
        ("Point", DecimalMark::Point),
        ("Comma", DecimalMark::Comma),
    ]))]
    pub decimal_mark: Option<DecimalMark>,

    /// What a time that is a bare number counts [default: milliseconds, if that is plausible]
    #[arg(long, ignore_case = true, value_parser = one_of(&[
        ("Seconds", EpochUnit::Seconds),
        ("Millis", EpochUnit::Millis),
        ("Micros", EpochUnit::Micros),
        ("Nanos", EpochUnit::Nanos),
    ]))]
    pub epoch_unit: Option<EpochUnit>,

    /// How CSV has a quote inside a value: doubled, after a backslash, or as any character
    /// [default: rfc, but a quoted value whose lines look like rows is refused]
    #[arg(long, ignore_case = true, value_parser = one_of(&[
        ("rfc", Quoting::Rfc),
        ("backslash", Quoting::Backslash),
        ("none", Quoting::None),
    ]))]
    pub quoting: Option<Quoting>,

    /// The encoding of files without a byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "LABEL")]
    pub encoding: Option<String>,
}

/// The `kafka` of `kafka://HOST/TOPIC`. A path has none, even as a `file:` URI.
pub fn scheme(place: &Path) -> Option<&str> {
    let (scheme, _) = place.to_str()?.split_once("://")?;
    Some(scheme).filter(|it| !it.eq_ignore_ascii_case("file"))
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    match parse_duration(text).map_err(|error| error.to_string())? {
        duration if duration.as_millis() == 0 => Err("it must be at least 1ms".to_owned()),
        duration => Ok(duration),
    }
}

/// The choices are spelt as the readers' messages spell them.
fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).map(|given| {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        chosen.expect("clap has checked it").1
    })
}
