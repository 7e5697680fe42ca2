//! Checks that no modules of this crate import each other in a circle.

use std::collections::HashMap;
use std::fs;

use regex_lite::Regex;

/// A module may use only those before it.
const LAYERS: [&str; 18] = [
    "raw",
    "data",
    "barrier",
    "error",
    "notice",
    "memory",
    "state",
    "batch",
    "pace",
    "source",
    "host",
    "meter",
    "subtask",
    "time",
    "operator",
    "partition",
    "blueprint",
    "chain",
];

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let word = Regex::new(r"\w+").unwrap();
    let lib = fs::read_to_string(format!("{root}/lib.rs")).unwrap();
    let mut owners: HashMap<_, _> = LAYERS.iter().map(|module| (*module, *module)).collect();
    for export in Regex::new(r"pub use (\w+)::([^;]+);").unwrap().captures_iter(&lib) {
        let [module, names] = export.extract().1;
        owners.extend(word.find_iter(names).map(|name| (name.as_str(), module)));
    }
    let layer = |module| LAYERS.iter().position(|it| *it == module).unwrap_or(LAYERS.len());
    let import = Regex::new(r"crate::(\w+|\{[^}]+\})").unwrap();
    for file in walkdir::WalkDir::new(root).into_iter().map(Result::unwrap) {
        let Ok(text) = fs::read_to_string(file.path()) else { continue };
        let path = file.path().strip_prefix(root).unwrap().to_str().unwrap();
        let own = LAYERS.iter().position(|it| *it == word.find(path).unwrap().as_str());
        let code: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
        for name in import.find_iter(&code).flat_map(|it| word.find_iter(it.as_str()).skip(1)) {
            let used = owners.get(name.as_str()).map_or(0, |module| layer(*module));
            assert!(used <= own.unwrap_or(LAYERS.len()), "{path} uses {}", name.as_str());
        }
    }
}
