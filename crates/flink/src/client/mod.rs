//! The job's binary as the user starts it: it packages itself, submits that, and follows the run.

mod cluster;
mod config;
mod jar;
mod rest;
mod run;
mod start;
mod toolchain;

use chainring_plan::{Category, Plan, keys};
pub use cluster::{Cluster, Submitted};
pub use jar::Jar;
pub use run::{Ending, Run, Status};
pub use start::{Start, check_not_on_flink};
pub use toolchain::Toolchain;

use crate::{Error, Result};

/// The Java side uses internals of Flink, which may change with each minor version.
const TESTED_VERSIONS: [&str; 1] = ["2.3"];

/// Refuses a job with operators that only make sense in one process, and names them.
pub fn check_portable(plan: &Plan) -> Result {
    let problems = plan.operators().filter_map(|operator| {
        let why = match operator.declared.category {
            Category::InProcessSink => "hands its records to this process; write them to a sink",
            Category::OneShotSource | Category::InProcessSource => {
                "reads what only this process can, and only once; read files or a broker"
            }
            _ => return None,
        };
        Some(format!(
            "\n  `{}` ({}:{}) {why}",
            operator.name,
            operator.declared.at.file(),
            operator.declared.at.line()
        ))
    });
    match problems.collect::<String>() {
        none if none.is_empty() => Ok(()),
        problems => Err(Error(format!("this job cannot run on Flink:{problems}"))),
    }
}

/// `2.3` of `2.3.0`, unless that is untested and the settings do not allow it. `whose` is for messages.
fn minor_version(version: &str, whose: &str, plan: &Plan) -> Result<String> {
    let minor = version.split(['.', '-']).take(2).collect::<Vec<_>>().join(".");
    if TESTED_VERSIONS.contains(&minor.as_str()) || plan.settings.get(&keys::FLINK_UNTESTED_VERSION)
    {
        return Ok(minor);
    }
    Err(Error(format!(
        "{whose} is Flink {version}, and chainring is tested only with {}; to try it all the same, \
         add -D {}=true",
        TESTED_VERSIONS.join(", "),
        keys::FLINK_UNTESTED_VERSION.name,
    )))
}
