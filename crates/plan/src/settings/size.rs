//! Sizes in bytes as Flink's settings write them.

use super::values::Parsed;

/// A smaller number with no unit was most likely meant as megabytes.
const LEAST_WITHOUT_UNIT: usize = 64 << 10;

/// Each unit's first letter and its long name, smallest first.
const UNITS: [(&str, &str); 4] = [("k", "kibi"), ("m", "mebi"), ("g", "gibi"), ("t", "tebi")];

/// Reads `1024` (bytes), `256m`, `1 gb` or `2GiB`, in any case. All units are powers of 1024.
pub fn parse_size(text: &str) -> Option<usize> {
    let digits = text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = (text[..digits].parse::<usize>().ok()?, text[digits..].trim_start());
    let unit = unit.to_lowercase();
    let is_unit = |(letter, name): &(&str, &str)| {
        matches!(unit.strip_prefix(letter), Some("" | "b" | "ib"))
            || unit.strip_prefix(name) == Some("bytes")
    };
    let power = match unit.as_str() {
        "" | "b" | "bytes" => 0,
        _ => 1 + UNITS.iter().position(is_unit)?,
    };
    number.checked_mul(1024usize.checked_pow(power as u32)?)
}

pub(super) fn memory_budget(text: &str) -> Parsed<usize> {
    let bytes = parse_size(text).ok_or("a whole number and a unit, such as 512k, 256m or 2 gb")?;
    if (1..LEAST_WITHOUT_UNIT).contains(&bytes) && text.parse() == Ok(bytes) {
        return Err(format!("a unit, as in {text}m: without one it means {text} bytes"));
    }
    if bytes < 1024 { Err("at least 1k".to_owned()) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_flink_reads_them() {
        let sizes = [
            ("1024", 1024),
            ("7 bytes", 7),
            ("64k", 64 << 10),
            ("256m", 256 << 20),
            ("256MB", 256 << 20),
            ("3 MiB", 3 << 20),
            ("3 mebibytes", 3 << 20),
            ("1 gb", 1 << 30),
            ("2t", 2 << 40),
        ];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "m", "-1m", "1.5g", "1 mbit", "1g 512m", "50%", "99999999999t", "1é"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    #[test]
    fn a_budget_that_is_too_small_to_be_meant_is_refused() {
        let hint = "a unit, as in 256m: without one it means 256 bytes";
        assert_eq!(memory_budget("256"), Err(hint.to_owned()));
        for text in ["0", "0m", "256b", "8192"] {
            assert!(memory_budget(text).is_err(), "{text}");
        }
        assert_eq!(["4k", "65536"].map(memory_budget), [Ok(4096), Ok(65_536)]);
    }
}
