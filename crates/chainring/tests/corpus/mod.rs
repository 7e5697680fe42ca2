//! Runs a check over every case of a corpus.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

/// Reads the file that `variable` names, or else our own. `disagreement` describes a case that fails.
pub fn check<C: DeserializeOwned + Sync>(
    variable: &str,
    own_files: &[&str],
    disagreement: impl Fn(&C) -> Option<String> + Sync,
) {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = match std::env::var_os(variable).map(PathBuf::from) {
        // Cargo runs tests in the package's folder, and `PWD` is where the command was typed.
        Some(given) => vec![PathBuf::from(std::env::var_os("PWD").unwrap_or_default()).join(given)],
        None => own_files.iter().map(|name| package.join("tests/corpus").join(name)).collect(),
    };
    let cases: Vec<C> = paths.iter().flat_map(|path| read(path)).collect();
    let half =
        |first| Vec::from_iter(cases.iter().skip(first).step_by(2).filter_map(&disagreement));
    let failures = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        [half(0), odd.join().unwrap()].concat()
    });
    failures.iter().take(10).for_each(|failure| eprintln!("{failure}"));
    println!("\n{} of {} cases agree", cases.len() - failures.len(), cases.len());
    assert!(failures.is_empty() && !cases.is_empty());
}

fn read<C: DeserializeOwned>(path: &Path) -> Vec<C> {
    let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    let cases = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>();
    cases.unwrap_or_else(|error| panic!("{path:?}: {error}"))
}
