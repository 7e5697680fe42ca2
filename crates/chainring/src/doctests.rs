//! Compiled only as documentation tests: the manual's examples, and misuses that must not compile.

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/chains.md")]
struct Chains;

#[cfg(all(feature = "kafka", feature = "postgres"))]
#[doc = include_str!("../../../docs/changes.md")]
struct Changes;

#[doc = include_str!("../../../docs/connectors.md")]
struct Connectors;

#[doc = include_str!("../../../docs/enrichment.md")]
struct Enrichment;

#[doc = include_str!("../../../docs/production.md")]
struct Production;

#[doc = include_str!("../../../docs/expiry.md")]
struct Expiry;

#[doc = include_str!("../../../docs/files.md")]
struct Files;

#[doc = include_str!("../../../docs/file-sink.md")]
struct FileSink;

#[doc = include_str!("../../../docs/formats.md")]
struct Formats;

#[doc = include_str!("../../../docs/jobs.md")]
struct Jobs;

#[cfg(all(feature = "avro", feature = "kafka"))]
#[doc = include_str!("../../../docs/kafka.md")]
struct Kafka;

#[cfg(all(feature = "avro", feature = "parquet"))]
#[doc = include_str!("../../../docs/parquet-avro.md")]
struct ParquetAvro;

#[doc = include_str!("../../../docs/patterns.md")]
struct Patterns;

#[cfg(feature = "postgres")]
#[doc = include_str!("../../../docs/postgres.md")]
struct Postgres;

#[doc = include_str!("../../../docs/savepoints.md")]
struct Savepoints;

#[cfg(feature = "sql")]
#[doc = include_str!("../../../docs/sql.md")]
struct Sql;

#[doc = include_str!("../../../docs/time.md")]
struct Time;

#[doc = include_str!("../../../docs/triggers.md")]
struct Triggers;

#[doc = include_str!("../../../docs/tuning.md")]
struct Tuning;

/// A record must be serialisable.
///
/// ```compile_fail,E0277
/// #[derive(Clone)]
/// struct Order;
/// let _ = chainring::Env::new().items([Order]);
/// ```
///
/// A float is no key.
///
/// ```compile_fail,E0277
/// let _ = chainring::Env::new().items([1.5]).key_by(|price| *price);
/// ```
///
/// What a function changed outside its state would be lost in a restore.
///
/// ```compile_fail,E0594
/// let mut seen = 0;
/// chainring::Env::new().items([1]).for_each(move |_| seen += 1);
/// ```
///
/// Keyed state needs a key.
///
/// ```compile_fail,E0599
/// let _ = chainring::Env::new().items([1]).reduce(|a, b| a + b);
/// ```
///
/// A fork takes a `clone`.
///
/// ```compile_fail,E0382
/// let numbers = chainring::Env::new().items([1]);
/// numbers.print();
/// numbers.print();
/// ```
///
/// Windows over a number of records know no lateness.
///
/// ```compile_fail,E0599
/// let windows = chainring::Env::new().items([1]).count_window_all(2);
/// let _ = windows.allowed_lateness(chainring::time::seconds(1));
/// ```
struct Misuses;
