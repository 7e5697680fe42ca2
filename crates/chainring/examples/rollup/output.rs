//! Where the results go.

use std::path::Path;

use chainring::prelude::*;
use serde::{Deserialize, Serialize};

use crate::args::scheme;

#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    key: String,
    start: i64,
    end: i64,
    count: u64,
    sum: f64,
}

impl TryFrom<Windowed<String, (u64, f64)>> for Line {
    type Error = chainring::Permanent;

    fn try_from(window: Windowed<String, (u64, f64)>) -> Result<Self, Self::Error> {
        let Windowed { key, start, end, value: (count, sum), .. } = window;
        if !sum.is_finite() {
            return Err(Self::Error::new(format!("the sum of {key:?} has overflowed a float")));
        }
        Ok(Self { key, start, end, count, sum })
    }
}

pub fn write(lines: DataStream<Line>, output: Option<&Path>) -> Result<(), String> {
    let sink = match output.map(|output| (scheme(output), output)) {
        None => lines.sink(JsonLines::stdout()),
        Some((None, directory)) => lines.sink(JsonLines::new(directory)),
        #[cfg(feature = "kafka")]
        Some((Some("kafka"), address)) => {
            let (kafka, topic) = crate::address::kafka(address)?;
            lines.sink(kafka.sink(topic).key(|line: &Line| line.key.clone()))
        }
        #[cfg(feature = "postgres")]
        Some((Some("postgres" | "postgresql"), address)) => {
            lines.sink(crate::address::postgres(address)?)
        }
        Some((Some(scheme), _)) => {
            return Err(format!(
                "this build of rollup cannot write to {scheme}:// addresses; the features `kafka` \
                 and `postgres` add those two"
            ));
        }
    };
    sink.name("write");
    Ok(())
}
