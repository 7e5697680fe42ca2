//! From the inputs on the command line to one stream of rows.

use std::collections::BTreeMap;
use std::path::Path;

use chainring::io::Rate;
use chainring::prelude::*;
use chainring::source::Source;
use serde::{Deserialize, Serialize};

use crate::args::{Args, scheme};

/// The fields that `--time`, `--key` and `--sum` name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub time: Timestamp,
    pub key: String,
    pub value: Option<Finite>,
}

/// JSON could not hold a sum with infinity in it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Finite(f64);

impl TryFrom<f64> for Finite {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        number.is_finite().then_some(Self(number)).ok_or("it is not a finite number")
    }
}

impl From<Finite> for f64 {
    fn from(number: Finite) -> Self {
        number.0
    }
}

/// Each format among the inputs gets one source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Format {
    Csv,
    Jsonl,
}

impl Format {
    fn of(input: &Path, given: Option<Self>) -> Result<Self, String> {
        if let Some(scheme) = scheme(input) {
            return Err(format!("rollup cannot read {scheme}:// addresses"));
        }
        let path =
            input.to_str().and_then(|it| it.strip_prefix("file://")).map_or(input, Path::new);
        given.or_else(|| Self::by_name(path)).ok_or_else(|| {
            let input = input.display();
            format!(
                "{input} names no .csv, .tsv or .jsonl file; if it has such text, give --format"
            )
        })
    }

    /// A directory has the format of the files in it.
    fn by_name(path: &Path) -> Option<Self> {
        if path.is_dir() {
            let entries = path.read_dir().ok()?.flatten();
            return entries.filter_map(|entry| Self::by_name(&entry.path())).min();
        }
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "zst" => Self::by_name(&path.with_extension("")),
            "csv" | "tsv" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            _ => None,
        }
    }
}

pub fn read(env: &Env, args: &Args) -> Result<DataStream<Row>, String> {
    let mut inputs = BTreeMap::<_, Vec<_>>::new();
    let fields = [&args.time, &args.key, &args.sum];
    let rate = args.rate.map(Rate::per_second);
    let (topics, files): (Vec<_>, Vec<_>) =
        args.inputs.iter().partition(|it| scheme(it) == Some("kafka"));
    for input in files {
        inputs.entry(Format::of(input, args.format)?).or_default().push(input);
    }
    let streams = inputs.into_iter().map(|(format, paths)| match format {
        Format::Csv => {
            let csv = Csv::from_paths(paths).select(fields).time_zone(&args.time_zone);
            let csv = with(csv, args.quoting, Csv::quoting);
            let csv = with(csv, args.encoding.clone(), Csv::encoding);
            let csv = with(csv, args.epoch_unit, Csv::epoch_unit);
            let csv = with(csv, args.date_order, Csv::date_order);
            let csv = with(csv, args.decimal_mark, Csv::decimal_mark);
            let csv = with(csv, args.follow, Csv::follow);
            rows(env, args, with(csv, rate.clone(), Csv::rate))
        }
        Format::Jsonl => {
            let json = JsonLines::from_paths(paths).select(fields).time_zone(&args.time_zone);
            let json = with(json, args.encoding.clone(), JsonLines::encoding);
            let json = with(json, args.epoch_unit, JsonLines::epoch_unit);
            let json = with(json, args.date_order, JsonLines::date_order);
            let json = with(json, args.follow, JsonLines::follow);
            rows(env, args, with(json, rate.clone(), JsonLines::rate))
        }
    });
    let topics = topics.into_iter().map(|address| topic(env, args, address, rate.clone()));
    let streams = streams.map(Ok).chain(topics).collect::<Result<Vec<_>, _>>()?;
    Ok(streams.into_iter().reduce(DataStream::union).expect("clap requires an input"))
}

#[cfg(feature = "kafka")]
fn topic(
    env: &Env,
    args: &Args,
    address: &Path,
    rate: Option<Rate>,
) -> Result<DataStream<Row>, String> {
    use chainring::io::KafkaSource;

    let (kafka, topic) = crate::address::kafka(address)?;
    let json = kafka.source([topic]).select([&args.time, &args.key, &args.sum]);
    let json = json.time_zone(&args.time_zone);
    let json = with(json, args.epoch_unit, KafkaSource::epoch_unit);
    let json = with(json, args.date_order, KafkaSource::date_order);
    let json = with(json, rate, KafkaSource::rate);
    Ok(rows(env, args, if args.bounded { json.bounded() } else { json }))
}

#[cfg(not(feature = "kafka"))]
fn topic(_: &Env, _: &Args, _: &Path, _: Option<Rate>) -> Result<DataStream<Row>, String> {
    Err("to read kafka:// addresses, build rollup with --features kafka".into())
}

fn rows(env: &Env, args: &Args, source: impl Source<Record = Row>) -> DataStream<Row> {
    let timed = source.event_time(|row| row.time, Watermarks::bounded(args.out_of_order));
    let rows = env.source(timed);
    if args.skip_bad { rows.skip_errors() } else { rows }
}

/// Sets an option if it was given.
fn with<S, V>(source: S, value: Option<V>, set: fn(S, V) -> S) -> S {
    value.into_iter().fold(source, set)
}
