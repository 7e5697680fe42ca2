//! The settings that SQL has beside those of any job.

use std::time::Duration;

use chainring_plan::{Settings, keys};

use crate::data::time::Zone;
use crate::functions::{Context, Overflow};
use crate::{Error, Result};

/// Flink's settings that would change results, each with the values that leave them as they are here.
const FIXED: &[(&str, &[&str])] = &[
    ("execution.runtime-mode", &["streaming"]),
    ("table.exec.emit.early-fire.enabled", &["false"]),
    ("table.exec.emit.late-fire.enabled", &["false"]),
    ("table.exec.legacy-cast-behaviour", &["disabled"]),
    ("table.exec.sink.type-length-enforcer", &["ignore"]),
    ("table.sql-dialect", &["default"]),
];

pub struct SqlSettings {
    pub context: Context,
    pub state_ttl: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    /// Whether a row with `NULL` for a `NOT NULL` column is dropped. Otherwise the job fails.
    pub drops_nulls: bool,
    /// Whether a changelog may repeat its events.
    pub normalizes_changelogs: bool,
}

impl SqlSettings {
    pub fn of(settings: &Settings) -> Result<Self> {
        for (key, value) in settings.stated() {
            let fixed = FIXED.iter().find(|(fixed, _)| *fixed == key);
            if fixed.is_some_and(|(_, allowed)| !allowed.contains(&&*value.to_lowercase())) {
                return Err(Error::new(format_args!("'{key}' = '{value}' is not supported")));
            }
        }
        let zone = match &*settings.get(&keys::SQL_TIME_ZONE) {
            "default" => Zone::system(),
            name => Zone::named(name).ok_or_else(|| {
                Error::new(format_args!("'{name}' is no time zone"))
                    .help("write one as 'Europe/Oslo', 'UTC' or 'GMT+01:00'")
            })?,
        };
        let overflow = if settings.get(&keys::SQL_OVERFLOW) == "flink" {
            Overflow::Flink
        } else {
            Overflow::Error
        };
        Ok(Self {
            context: Context { zone, overflow },
            state_ttl: settings.get(&keys::SQL_STATE_TTL),
            idle_timeout: settings.get(&keys::SQL_IDLE_TIMEOUT),
            drops_nulls: settings.get(&keys::SQL_NOT_NULL) == "drop",
            normalizes_changelogs: settings.get(&keys::SQL_CDC_DUPLICATES),
        })
    }
}
