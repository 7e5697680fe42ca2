//! Taxi trips and earthquakes, repeated with shifted times, on Flink, DuckDB and chainring.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde_json::{Value, json};

use super::{Options, Script, checksum, on_flink};
use crate::checksum::Tally;
use crate::table::{Contender, Group};

#[derive(Clone, Copy, ValueEnum)]
enum Input {
    Taxi,
    Earthquakes,
}

impl Input {
    fn name(self) -> &'static str {
        ["taxi", "earthquakes"][self as usize]
    }

    /// The script for both stream engines and the query for DuckDB, on the files in `folder`.
    fn scripts(self, folder: &Path) -> [String; 2] {
        let scripts = match self {
            Self::Taxi => {
                [include_str!("../../files/taxi.sql"), include_str!("../../files/taxi.duckdb.sql")]
            }
            Self::Earthquakes => [
                include_str!("../../files/earthquakes.sql"),
                include_str!("../../files/earthquakes.duckdb.sql"),
            ],
        };
        let folder = folder.to_string_lossy().replace('\'', "''");
        scripts.map(|script| script.replace("${FOLDER}", &folder))
    }

    /// A line with its times moved on. Nothing else of it changes.
    fn shifted(self, line: &str, by: SignedDuration) -> Result<String> {
        if let Self::Taxi = self {
            let shift = |time: &str| -> Result<_> {
                Ok(time.parse::<DateTime>()?.checked_add(by)?.strftime("%F %T"))
            };
            let (pickup, rest) = line.split_once(',').context("a trip has no pickup")?;
            let (dropoff, rest) = rest.split_once(',').context("a trip has no dropoff")?;
            return Ok(format!("{},{},{rest}", shift(pickup)?, shift(dropoff)?));
        }
        [r#""time":"#, r#""updated":"#].into_iter().try_fold(line.to_owned(), |line, name| {
            let (before, rest) = line.split_once(name).context("an earthquake has no time")?;
            let (millis, rest) = rest.split_once(',').context("an earthquake is cut short")?;
            Ok(format!("{before}{name}{},{rest}", millis.parse::<i128>()? + by.as_millis()))
        })
    }

    /// Writes two files that take turns with the repeats, and gives the number of records.
    ///
    /// The last repeat has the original times, so that none is in the future.
    fn write(self, data: &Path, folder: &Path) -> Result<u64> {
        let (file, headers, repeats, days) = match self {
            Self::Taxi => ("nyc-taxi-2019-03.csv", 1, 560, 31),
            Self::Earthquakes => ("usgs-earthquakes-2018-02.jsonl", 0, 600, 7),
        };
        let text = fs::read_to_string(data.join(file)).context(file)?;
        let lines = Vec::from_iter(text.lines().skip(headers));
        fs::create_dir(folder)?;
        for part in 0..2 {
            let mut out = BufWriter::new(File::create(folder.join(format!("{part}-{file}")))?);
            for repeat in (part..repeats).step_by(2) {
                let by = SignedDuration::from_hours(24 * days * (repeat + 1 - repeats));
                for line in &lines {
                    writeln!(out, "{}", self.shifted(line, by)?)?;
                }
            }
            out.flush()?;
        }
        Ok(lines.len() as u64 * repeats as u64)
    }
}

pub fn groups(directory: &Path) -> Result<Vec<Group>> {
    let data =
        std::env::var_os("CHAINRING_DATA").context("set CHAINRING_DATA to the files' folder")?;
    let compare = |input: Input| {
        let folder = directory.join(input.name());
        let (records, script) =
            (input.write(data.as_ref(), &folder)?, folder.with_extension("sql"));
        fs::write(&script, &input.scripts(&folder)[0])?;
        let mut contenders =
            Vec::from(["plain", "minibatch"].map(|mode| on_flink(&script, records, mode, "4g")));
        for (label, flags) in [("DuckDB", &["--duckdb"][..]), ("chainring", &[])] {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["files", input.name()]).arg(&folder);
            command.args([&records.to_string(), "2"]).args(flags);
            contenders.push(Contender::new(label, command));
        }
        Ok(Group { name: input.name().to_owned(), contenders, same_results: true })
    };
    [Input::Taxi, Input::Earthquakes].into_iter().map(compare).collect()
}

#[derive(clap::Args)]
pub struct Run {
    input: Input,
    folder: PathBuf,
    #[command(flatten)]
    options: Options,
    /// Run the program `duckdb` in place of chainring
    #[arg(long)]
    duckdb: bool,
}

impl Run {
    pub fn measure(&self) -> Result<Value> {
        let [script, for_duckdb] = self.input.scripts(&self.folder);
        if self.duckdb {
            return self.on_duckdb(&for_duckdb);
        }
        let (ddl, query) = script.rsplit_once(';').context("the script has one statement")?;
        Script { name: self.input.name(), connectors: Vec::new(), ddl, query }
            .measure(&self.options)
    }

    /// The time includes its start, and its printing of the result.
    fn on_duckdb(&self, query: &str) -> Result<Value> {
        let Options { events, parallelism, .. } = self.options;
        let mut duckdb = Command::new("duckdb");
        duckdb.args(["-csv", "-noheader", "-c", &format!("SET threads = {parallelism}; {query}")]);
        let began = Instant::now();
        let output = duckdb.output().context("cannot run duckdb")?;
        let seconds = began.elapsed().as_secs_f64();
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut tally = Tally::default();
        for row in str::from_utf8(&output.stdout)?.lines() {
            let extend = |hash, cell: &str| cell.parse().map(|it| checksum::extended(hash, it));
            tally.add(checksum::weight(row.split(',').try_fold(0, extend)?));
        }
        let Tally { rows, checksum } = tally;
        Ok(json!({ "events": events, "seconds": seconds, "rows": rows, "checksum": checksum }))
    }
}
