//! The files of `new --deploy`. `.ci/steps/65-deploy` validates them, and runs their command lines.

use std::path::PathBuf;

use super::library::Library;

const DOCKERFILE: &str = include_str!("../../template/deploy/Dockerfile");
const DOCKERIGNORE: &str = include_str!("../../template/deploy/dockerignore");
const UNIT: &str = include_str!("../../template/deploy/job.service");
const KUBERNETES: &str = include_str!("../../template/deploy/kubernetes.yaml");

/// The most characters in the name of a Job or a Service, and in a label's value.
const LONGEST_DNS_NAME: usize = 63;

pub const LOCAL_LIBRARY: &str = "\
Cargo.toml takes chainring from a folder of this machine, which `docker build` cannot see.
Before you build the image, change that to `git = \"https://...\"`, and keep the feature \"s3\".";

/// Each file's path in the job's folder, and its text.
pub fn files(name: &str, library: &Library) -> [(PathBuf, String); 4] {
    let local_library = match library.is_local() {
        true => format!("# {}\n#\n", LOCAL_LIBRARY.replace('\n', "\n# ")),
        false => String::new(),
    };
    let fill = |template: &str| {
        template
            .replace("{name}", name)
            .replace("{dns_name}", &dns_name(name))
            .replace("{rust_version}", env!("CARGO_PKG_RUST_VERSION"))
            .replace("{local_library}", &local_library)
    };
    [
        ("Dockerfile".into(), fill(DOCKERFILE)),
        (".dockerignore".into(), fill(DOCKERIGNORE)),
        (format!("deploy/{name}.service").into(), fill(UNIT)),
        ("deploy/kubernetes.yaml".into(), fill(KUBERNETES)),
    ]
}

/// A package's name as an RFC 1035 label, which Kubernetes and image tags both accept.
fn dns_name(name: &str) -> String {
    let mut label = name.to_ascii_lowercase().replace('_', "-");
    label.truncate(LONGEST_DNS_NAME);
    label.trim_end_matches('-').to_owned()
}
