//! The Parquet source and sink, each beside the `parquet` crate's own reader or writer.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use chainring::io::Parquet;
use chainring::io::arrow_array::cast::AsArray;
use chainring::io::arrow_array::types::{Float64Type, TimestampMillisecondType, UInt64Type};
use chainring::io::arrow_array::{
    Array, ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray, UInt64Array,
};
use chainring::prelude::*;
use chainring_connectors::Conversion;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::checksum::{Checksum, Tally};
use crate::orders::{Order, order};
use crate::settings::Settings;
use crate::suites::group;
use crate::table::Group;
use crate::usage::peak_mb;

const RECORDS: u64 = 10_000_000;
const BATCH: u64 = 2048;

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    id: u64,
    user: u64,
    at: Timestamp,
    channel: String,
    discount: Option<f64>,
}

fn sale(id: u64) -> Sale {
    let Order::<String> { id, user, amount, ts, channel } = order(id);
    let discount = (amount % 4 > 0).then_some(amount as f64 / 100.0);
    Sale { id, user, at: Timestamp::from_millis(1_700_000_000_000 + ts), channel, discount }
}

fn weight(sale: &Sale) -> u64 {
    let discount = sale.discount.map_or(0, f64::to_bits);
    sale.id ^ sale.user ^ sale.at.as_millis() as u64 ^ sale.channel.len() as u64 ^ discount
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Way {
    /// The crate in a plain loop, with chainring's conversion between structs and batches
    Crate,
    /// The same, with a conversion that is written by hand for this struct
    ByHand,
    /// A job at parallelism 1
    Job,
}

#[derive(clap::Subcommand)]
pub enum Direction {
    /// Reads the files in a directory into structs
    Read {
        directory: PathBuf,
        way: Way,
        #[command(flatten)]
        settings: Settings,
    },
    /// Writes structs with Snappy, and syncs the files
    Write {
        records: u64,
        way: Way,
        /// An empty directory for the files, which are otherwise removed
        #[arg(long)]
        keep_in: Option<PathBuf>,
        #[command(flatten)]
        settings: Settings,
    },
}

impl Direction {
    pub fn measure(&self) -> Result<Value> {
        let (temporary, began) = (tempfile::tempdir()?, Instant::now());
        let (tally, directory) = match self {
            Self::Read { directory, way, settings } => {
                (Some(read(directory, *way, settings)?), &**directory)
            }
            Self::Write { records, way, keep_in, settings } => {
                let directory = keep_in.as_deref().unwrap_or(temporary.path());
                write(*records, directory, *way, settings).map(|()| (None, directory))?
            }
        };
        let (seconds, peak_mb) = (began.elapsed().as_secs_f64(), peak_mb());
        let Tally { rows, checksum } =
            tally.map_or_else(|| read_plainly(directory, Way::ByHand), Ok)?;
        Ok(
            json!({"records": rows, "seconds": seconds, "rows": rows, "checksum": checksum, "peak_mb": peak_mb}),
        )
    }
}

/// Writes the input into `files`, and gives what is to be compared.
pub fn groups(files: &Path) -> Result<Vec<Group>> {
    let (once, tenfold) = (files.join("once"), files.join("tenfold"));
    fs::create_dir_all(&once).and_then(|()| fs::create_dir_all(&tenfold))?;
    // In a process of its own, since a child's peak memory starts from its parent's.
    let mut writer = Command::new(std::env::current_exe()?);
    writer.args(["parquet", "write", &RECORDS.to_string(), "by-hand", "--keep-in"]).arg(&once);
    ensure!(writer.output()?.status.success(), "the input could not be written");
    for copy in 0..10 {
        fs::copy(once.join("sales.parquet"), tenfold.join(format!("{copy}.parquet")))?;
    }
    let compare = |name: &str, start: &str, once: &str, tenfold: &str| {
        let budget = "job -D chainring.memory.budget=256m";
        let lines = [
            ("crate, same conversion", format!("{once} crate")),
            ("crate, conversion by hand", format!("{once} by-hand")),
            ("job", format!("{once} job")),
            ("job, ten times", format!("{tenfold} job")),
            ("job, budget 256 MB", format!("{once} {budget}")),
            ("job, budget 256 MB, ten times", format!("{tenfold} {budget}")),
        ];
        group(name, true, start, &lines.each_ref().map(|(label, line)| (*label, &**line)))
    };
    Ok(vec![
        compare("read", "parquet read", &once.to_string_lossy(), &tenfold.to_string_lossy())?,
        compare("write", "parquet write", &RECORDS.to_string(), &(10 * RECORDS).to_string())?,
    ])
}

fn env(settings: &Settings) -> Result<Env> {
    let env = Env::new();
    env.set("parallelism.default", 1);
    settings.apply(&env).map(|()| env)
}

fn read(directory: &Path, way: Way, settings: &Settings) -> Result<Tally> {
    if way != Way::Job {
        return read_plainly(directory, way);
    }
    let (env, total) = (env(settings)?, Arc::default());
    env.source(Parquet::<Sale>::new(directory)).sink(Checksum::new(&total, weight));
    env.execute("read")?;
    Ok(*total.lock())
}

fn read_plainly(directory: &Path, way: Way) -> Result<Tally> {
    let mut tally = Tally::default();
    for file in fs::read_dir(directory)? {
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(file?.path())?)?;
        for batch in reader.with_batch_size(BATCH as usize).build()? {
            let sales = match way {
                Way::ByHand => sales_of(&batch?),
                _ => Conversion::records_of(batch?).map_err(|error| anyhow!(error))?,
            };
            sales.into_iter().for_each(|sale| tally.add(weight(&sale)));
        }
    }
    Ok(tally)
}

fn sales_of(batch: &RecordBatch) -> Vec<Sale> {
    let [id, user] = [0, 1].map(|at| batch.column(at).as_primitive::<UInt64Type>());
    let at = batch.column(2).as_primitive::<TimestampMillisecondType>();
    let (channel, discount) =
        (batch.column(3).as_string::<i32>(), batch.column(4).as_primitive::<Float64Type>());
    let sale = |row| Sale {
        id: id.value(row),
        user: user.value(row),
        at: at.value(row).into(),
        channel: channel.value(row).to_owned(),
        discount: discount.is_valid(row).then(|| discount.value(row)),
    };
    (0..batch.num_rows()).map(sale).collect()
}

fn write(records: u64, directory: &Path, way: Way, settings: &Settings) -> Result<()> {
    if way == Way::Job {
        let env = env(settings)?;
        env.source(Generator::new(records, sale)).sink(Parquet::new(directory));
        return Ok(env.execute("write").map(drop)?);
    }
    let conversion = Conversion::of::<Sale>().map_err(|error| anyhow!(error))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let file = File::create(directory.join("sales.parquet"))?;
    let mut writer = ArrowWriter::try_new(file, conversion.schema(), Some(properties))?;
    for start in (0..records).step_by(BATCH as usize) {
        let sales = Vec::from_iter((start..records.min(start + BATCH)).map(sale));
        writer.write(&match way {
            Way::ByHand => RecordBatch::try_new(conversion.schema(), columns_of(&sales))?,
            _ => conversion.batch_of(&sales).map_err(|error| anyhow!(error))?,
        })?;
    }
    Ok(writer.into_inner()?.sync_data()?)
}

fn columns_of(sales: &[Sale]) -> Vec<ArrayRef> {
    let times =
        TimestampMillisecondArray::from_iter_values(sales.iter().map(|it| it.at.as_millis()));
    vec![
        Arc::new(UInt64Array::from_iter_values(sales.iter().map(|it| it.id))),
        Arc::new(UInt64Array::from_iter_values(sales.iter().map(|it| it.user))),
        Arc::new(times.with_timezone("UTC")),
        Arc::new(StringArray::from_iter_values(sales.iter().map(|it| &it.channel))),
        Arc::new(Float64Array::from_iter(sales.iter().map(|it| it.discount))),
    ]
}
