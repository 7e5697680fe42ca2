//! Bytes that are not UTF-8, which spoil a line only if they are in a field that is read.

/// Half a surrogate pair. A string that has it can be passed over, but not read.
pub(super) const UNREADABLE: &str = r"\udfff";

/// The line with each such run of bytes replaced by [`UNREADABLE`].
#[cold]
pub(super) fn respelt(line: &[u8]) -> String {
    let pieces = line.utf8_chunks().flat_map(|chunk| {
        [chunk.valid(), if chunk.invalid().is_empty() { "" } else { UNREADABLE }]
    });
    pieces.collect()
}
