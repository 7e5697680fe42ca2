//! Fields that are in the names of folders, as Hive has them: `country=DE/`.

mod fields;
mod names;

use chainring_chain::Fallible;
pub use fields::{FolderFields, FolderRoots};
pub(crate) use names::*;

use crate::value::Value;

/// What Hive, Spark, pyarrow and DuckDB all take for null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name and the value of each folder above a file. `None` is null.
pub fn folder_texts(file: &std::path::Path) -> Vec<(String, Option<String>)> {
    let fields = FolderRoots::none().fields_of(file);
    fields.texts().map(|(name, text)| (name.to_owned(), text.map(str::to_owned))).collect()
}

/// Appends the folder for a field with this value.
pub fn append_folder_text(name: &str, text: Option<&str>, path: &mut String) -> Fallible {
    append_folder(name, &text.map_or(Value::Null, |text| Value::Text(text.into())), path)
}

/// Whether the folders of two files give a field different values.
pub(crate) fn contradict(one: &std::path::Path, other: &std::path::Path) -> bool {
    let [one, other] = [one, other].map(|file| FolderRoots::none().fields_of(file));
    one.texts().any(|(name, text)| other.texts().any(|it| it.0 == name && it.1 != text))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn any_value_is_one_folder_and_comes_back() {
        let texts =
            ["DE", "", ".", "..", "../../etc", "a/b\\c", "%2F", "a=b", "\0\n\u{85}", "Åland", NULL];
        for text in texts.map(Some).into_iter().chain([None]) {
            let mut path = String::new();
            append_folder("_id", &text.map_or(Value::Null, |it| Value::Text(it.into())), &mut path)
                .unwrap();
            assert!(path.starts_with("%5Fid=") && path.matches(['/', '\\']).count() == 1, "{path}");
            let fields = FolderRoots::none().fields_of(&Path::new(&path).join("part"));
            assert_eq!(Vec::from_iter(fields.texts()), [("_id", text)]);
        }
    }
}
