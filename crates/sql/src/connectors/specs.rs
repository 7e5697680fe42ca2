//! Every option of the connectors and formats. Tables are checked against these lists, and the
//! reference is made from them.

use std::num::NonZeroUsize;

use super::OptionSpec;

pub const DEFAULT_CACHED_ROWS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

const NO_EFFECT: &str = "Accepted, and changes nothing.";
const IDLE_TIMEOUT: OptionSpec = (
    "scan.watermark.idle-timeout",
    "",
    "Stops waiting for the watermark of a file or partition that is silent this long.",
);
const PARALLELISM: OptionSpec = ("sink.parallelism", "", "How many subtasks write.");

pub const CONNECTORS: &[(&str, &[&[OptionSpec]])] = &[
    ("filesystem", &[FILESYSTEM]),
    ("kafka", &[KAFKA_COMMON, KAFKA]),
    ("upsert-kafka", &[KAFKA_COMMON, UPSERT_KAFKA]),
    ("jdbc", &[JDBC, LOOKUP]),
    ("datagen", &[DATAGEN]),
    ("print", &[PRINT]),
    ("blackhole", &[BLACKHOLE]),
];

/// Their keys follow the format's name and a dot.
pub const FORMATS: &[(&str, &[&[OptionSpec]])] = &[
    ("csv", &[CSV]),
    ("json", &[JSON]),
    ("debezium-json", &[JSON, DEBEZIUM]),
    ("raw", &[]),
    ("parquet", &[PARQUET]),
    ("avro", &[AVRO]),
];

/// Options of Flink's that are refused by name.
pub const LACKING: &[&str] = &[
    "auto-compaction",
    "compaction.*",
    "partition.*",
    "scan.bounded.specific-offsets",
    "scan.bounded.timestamp-millis",
    "scan.partition.*",
    "scan.startup.specific-offsets",
    "scan.watermark.alignment.*",
    "sink.partition-commit.*",
    "source.path.regex-pattern",
];

pub const FILESYSTEM: &[OptionSpec] = &[
    (
        "path",
        "",
        "A file, a folder or a pattern to read, or a folder to write to. It may be `s3://BUCKET/PREFIX`.",
    ),
    ("format", "", "`csv`, `json`, `debezium-json`, `raw`, `parquet` or `avro`."),
    ("source.monitor-interval", "", "Looks for new and growing files this often, and never ends."),
    IDLE_TIMEOUT,
    ("sink.rolling-policy.file-size", "128 MB", "Ends a part file at this size."),
    (
        "sink.rolling-policy.rollover-interval",
        "",
        "Ends a part file at this age. Unset, it is 10 s for local text and else 5 min.",
    ),
    ("sink.rolling-policy.check-interval", "", NO_EFFECT),
    ("sink.shuffle-by-partition.enable", "", NO_EFFECT),
    PARALLELISM,
];

pub const KAFKA_COMMON: &[OptionSpec] = &[
    ("topic", "", "The topic. A source takes several, with `;` between them."),
    ("properties.bootstrap.servers", "", "The brokers."),
    (
        "properties.*",
        "",
        "A property of librdkafka. The login in a `sasl.jaas.config` for PLAIN or SCRAM is taken too.",
    ),
    ("key.format", "", "The format of keys: `json`, `csv` or `raw`."),
    ("key.fields-prefix", "", "What the key's columns have before their names in the table."),
    ("value.format", "", "The format of values: `json`, `csv`, `raw` or `debezium-json`."),
    ("value.fields-include", "ALL", "`EXCEPT_KEY` leaves the key's columns out of the value."),
    (
        "scan.bounded.mode",
        "unbounded",
        "`latest-offset` ends at what the topic holds at the start.",
    ),
    IDLE_TIMEOUT,
    (
        "sink.delivery-guarantee",
        "exactly-once",
        "`at-least-once` and `none` write without waiting for a checkpoint.",
    ),
    ("sink.transactional-id-prefix", "chainring", "What the ids of its transactions start with."),
    PARALLELISM,
];

pub const KAFKA: &[OptionSpec] = &[
    ("topic-pattern", "", "A regular expression for the topics to read."),
    ("format", "", "The same as `value.format`."),
    ("key.fields", "", "The key's columns, with `;` between them."),
    (
        "scan.startup.mode",
        "group-offsets",
        "Or `earliest-offset`, `latest-offset` or `timestamp`. Without a `properties.group.id`, it starts at the earliest.",
    ),
    ("scan.startup.timestamp-millis", "", "Where `timestamp` starts."),
    ("scan.topic-partition-discovery.interval", "10 s", "How often it looks for new partitions."),
    ("sink.partitioner", "default", "Only `default`, which goes by the key."),
];

pub const UPSERT_KAFKA: &[OptionSpec] =
    &[("sink.buffer-flush.max-rows", "", NO_EFFECT), ("sink.buffer-flush.interval", "", NO_EFFECT)];

pub const JDBC: &[OptionSpec] = &[
    ("url", "", "`jdbc:postgresql://HOST:PORT/DATABASE`, with libpq's parameters."),
    ("table-name", "", "The table, or `schema.table`."),
    ("username", "", "Unset, it comes from the URL or from `PGUSER`."),
    ("password", "", "Unset, it comes from the URL or from `PGPASSWORD`."),
    ("connection.max-retry-timeout", "60 s", "How long it tries to get through a lost connection."),
    ("driver", "", NO_EFFECT),
    ("sink.buffer-flush.max-rows", "", NO_EFFECT),
    ("sink.buffer-flush.interval", "", NO_EFFECT),
    ("sink.max-retries", "", NO_EFFECT),
    ("lookup.max-retries", "", NO_EFFECT),
    PARALLELISM,
];

pub const LOOKUP: &[OptionSpec] = &[
    ("lookup.cache", "NONE", "`PARTIAL` keeps the rows that were looked up."),
    ("lookup.partial-cache.max-rows", "100000", "The most rows that each subtask keeps."),
    ("lookup.partial-cache.expire-after-write", "", "How long a row is kept."),
    ("lookup.partial-cache.expire-after-access", "", "How long a row is kept after its last use."),
    (
        "lookup.partial-cache.cache-missing-key",
        "true",
        "Whether it also keeps that a key has no row.",
    ),
    ("lookup.cache.max-rows", "", "The older name of `max-rows`. It turns the cache on."),
    ("lookup.cache.ttl", "", "The older name of `expire-after-write`."),
];

pub const DATAGEN: &[OptionSpec] = &[
    ("rows-per-second", "10000", "Over all subtasks."),
    ("number-of-rows", "", "Unset, it ends with the shortest sequence, or never."),
    ("fields.#.kind", "random", "Or `sequence`."),
    ("fields.#.min", "", "The lowest random number."),
    ("fields.#.max", "", "The highest random number."),
    ("fields.#.start", "", "The first number of a sequence."),
    ("fields.#.end", "", "Its last."),
    ("fields.#.length", "", "Of text and bytes, by default 100, and of collections, by default 3."),
    ("fields.#.var-len", "false", "Whether the length is only the greatest."),
    ("fields.#.max-past", "0", "How far before now a random timestamp may be."),
    ("fields.#.null-rate", "0", "The share of values that are `NULL`."),
    IDLE_TIMEOUT,
];

pub const PRINT: &[OptionSpec] = &[
    ("print-identifier", "", "What each line starts with."),
    ("standard-error", "false", "Whether it prints there."),
    PARALLELISM,
];

pub const BLACKHOLE: &[OptionSpec] = &[PARALLELISM];

pub const CSV: &[OptionSpec] = &[
    ("field-delimiter", ",", "One ASCII character."),
    ("quote-character", "\"", "What encloses a value."),
    ("disable-quote-character", "false", "Whether nothing does."),
    ("escape-character", "", "What escapes a quote."),
    ("allow-comments", "false", "Whether lines that start with `#` are passed over."),
    (
        "array-element-delimiter",
        ";",
        "What stands between the items of an array, or the fields of a row.",
    ),
    (
        "null-literal",
        "",
        "The text for `NULL`. An empty value is `NULL` too, unless its column is text.",
    ),
    (
        "ignore-parse-errors",
        "false",
        "Whether a bad value becomes `NULL`. Otherwise the job fails.",
    ),
    (
        "header",
        "false",
        "Not in Flink. Whether a file's first row names its columns. Such a file is read as people save it.",
    ),
    ("write-bigdecimal-in-scientific-notation", "", NO_EFFECT),
];

pub const JSON: &[OptionSpec] = &[
    (
        "ignore-parse-errors",
        "false",
        "Whether a bad value becomes `NULL`, and a bad line is skipped. Otherwise the job fails.",
    ),
    (
        "fail-on-missing-field",
        "false",
        "Whether a missing field is an error. Otherwise it is `NULL`.",
    ),
    ("timestamp-format.standard", "SQL", "`ISO-8601` writes a `T` before the time. Both are read."),
    ("encode.ignore-null-fields", "false", "Whether fields that are `NULL` are left out."),
    ("encode.decimal-as-plain-number", "", NO_EFFECT),
    ("decode.json-parser.enabled", "", NO_EFFECT),
];

pub const DEBEZIUM: &[OptionSpec] =
    &[("schema-include", "false", "Accepted. An event is read with or without its schema.")];

pub const PARQUET: &[OptionSpec] = &[
    ("compression", "", "`SNAPPY`, `GZIP`, `ZSTD` or `UNCOMPRESSED`."),
    ("utc-timezone", "", NO_EFFECT),
];

pub const AVRO: &[OptionSpec] = &[("codec", "snappy", "Or `deflate`, `zstandard` or `null`.")];
