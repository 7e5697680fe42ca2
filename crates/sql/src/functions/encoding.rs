//! Hashes, character sets, Base64, hexadecimal and URLs.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::{Call, Function, Typed, function};
use crate::Result;
use crate::data::{Fault, Type, Value};

const STRING: Type = Type::STRING;

/// What an HTML form escapes. It turns a space into `+`.
const FORM: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*').remove(b' ');

pub const FUNCTIONS: &[Function] = &[
    function("MD5(s BYTES)", hash::<md5::Md5>),
    function("SHA1(s BYTES)", hash::<sha1::Sha1>),
    function("SHA224(s BYTES)", hash::<Sha224>),
    function("SHA256(s BYTES)", hash::<Sha256>),
    function("SHA384(s BYTES)", hash::<Sha384>),
    function("SHA512(s BYTES)", hash::<Sha512>),
    function("SHA2(s BYTES, bits INTEGER)", |call| {
        call.strict(STRING, |args| match (args[1].int(), args[0].bytes()) {
            (224, bytes) => Ok(hex::encode(Sha224::digest(bytes)).into()),
            (256, bytes) => Ok(hex::encode(Sha256::digest(bytes)).into()),
            (384, bytes) => Ok(hex::encode(Sha384::digest(bytes)).into()),
            (512, bytes) => Ok(hex::encode(Sha512::digest(bytes)).into()),
            _ => Err(Fault::new("the bits must be 224, 256, 384 or 512")),
        })
    }),
    function("TO_BASE64(s BYTES)", |call| {
        call.strict(STRING, |args| Ok(STANDARD.encode(args[0].bytes()).into()))
    }),
    function("FROM_BASE64(s BYTES)", |call| {
        call.strict(STRING, |args| {
            let bytes = STANDARD_PAD_INDIFFERENT
                .decode(args[0].bytes())
                .map_err(|_| Fault::new("it is not Base64"))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned().into())
        })
    }),
    function("HEX(value ANY)", |call| match call.ty(0) {
        ty if ty.is_integer() => {
            call.strict(STRING, |args| Ok(format!("{:X}", args[0].int()).into()))
        }
        ty if ty.is_text() || ty.is_binary() => {
            call.strict(STRING, |args| Ok(hex::encode_upper(args[0].bytes()).into()))
        }
        _ => Err(call.mismatch()),
    }),
    function("UNHEX(s STRING)", |call| {
        call.strict(Type::BYTES, |args| {
            // Flink checks the first of an odd number of digits, and then makes it zero.
            let (odd, pairs) = args[0].bytes().split_at(args[0].bytes().len() % 2);
            let digits = [&b"00"[..2 * odd.len()], pairs].concat();
            Ok(hex::decode(digits).ok().filter(|_| odd.iter().all(u8::is_ascii_hexdigit)).into())
        })
    }),
    function("ENCODE(s STRING, charset STRING)", |call| {
        call.strict(Type::BYTES, |args| {
            Ok(Charset::named(args[1].text())?.encode(args[0].text()).into())
        })
    }),
    function("DECODE(bytes BYTES, charset STRING)", |call| {
        call.strict(STRING, |args| {
            Ok(Charset::named(args[1].text())?.decode(args[0].bytes()).into())
        })
    }),
    function("URL_ENCODE(s STRING)", |call| {
        call.strict(STRING, |args| {
            Ok(utf8_percent_encode(args[0].text(), FORM).to_string().replace(' ', "+").into())
        })
    }),
    function("URL_DECODE(s STRING)", |call| {
        call.strict(STRING, |args| {
            let is_escape = |rest: &str| rest.get(..2).is_some_and(|it| hex::decode(it).is_ok());
            let text = Some(args[0].text().replace('+', " "))
                .filter(|it| it.split('%').skip(1).all(is_escape));
            Ok(text.map(|text| percent_decode_str(&text).decode_utf8_lossy().into_owned()).into())
        })
    }),
    function("PARSE_URL(url STRING, part STRING[, key STRING])", |call| {
        call.strict(STRING, |args| {
            Ok(parse_url(args[0].text(), args[1].text(), args.get(2).map(Value::text)).into())
        })
    }),
];

fn hash<H: Digest>(call: Call<'_>) -> Result<Typed> {
    call.strict(STRING, |args| Ok(hex::encode(H::digest(args[0].bytes())).into()))
}

/// Those that every Java has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Charset {
    /// With its highest character.
    OneByte(char),
    Utf8,
    /// Big-endian, after a byte order mark.
    Utf16,
    Utf16Be,
    Utf16Le,
}

impl Charset {
    fn named(name: &str) -> Result<Self, Fault> {
        match &*name.to_ascii_uppercase().replace(['-', '_'], "") {
            "USASCII" | "ASCII" => Ok(Self::OneByte('\x7f')),
            "ISO88591" | "LATIN1" => Ok(Self::OneByte('ÿ')),
            "UTF8" => Ok(Self::Utf8),
            "UTF16" => Ok(Self::Utf16),
            "UTF16BE" => Ok(Self::Utf16Be),
            "UTF16LE" => Ok(Self::Utf16Le),
            _ => Err(Fault::new(
                "the charset must be US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE or UTF-16LE",
            )),
        }
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::OneByte(highest) => {
                text.chars().map(|it| if it <= highest { it as u8 } else { b'?' }).collect()
            }
            Self::Utf8 => text.into(),
            Self::Utf16 if !text.is_empty() => Self::Utf16Be.encode(&format!("\u{feff}{text}")),
            Self::Utf16 | Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }

    fn decode(self, bytes: &[u8]) -> String {
        let units = |unit: fn([u8; 2]) -> u16| {
            String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
        };
        match (self, bytes) {
            (Self::OneByte(highest), _) => bytes
                .iter()
                .map(|it| char::from(*it))
                .map(|it| if it <= highest { it } else { '\u{fffd}' })
                .collect(),
            (Self::Utf8, _) => String::from_utf8_lossy(bytes).into_owned(),
            (Self::Utf16, [0xFF, 0xFE, rest @ ..]) => Self::Utf16Le.decode(rest),
            (Self::Utf16, [0xFE, 0xFF, rest @ ..]) => Self::Utf16Be.decode(rest),
            (Self::Utf16 | Self::Utf16Be, _) => units(u16::from_be_bytes),
            (Self::Utf16Le, _) => units(u16::from_le_bytes),
        }
    }
}

/// The parts as they are written. A URL parser would normalise them, which `java.net.URL` does not.
fn parse_url<'a>(url: &'a str, part: &str, key: Option<&str>) -> Option<&'a str> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?xs)^(?<PROTOCOL>(?i:https?|ftp|file|jar|mailto)):
            (?://(?<AUTHORITY>(?:(?<USERINFO>[^/?\#@]*)@)?(?<HOST>\[[^\]]*\]|[^/?\#:]*)(?::[0-9]*)?))?
            (?<FILE>(?<PATH>(?:/[^?\#]*)?)(?:\?(?<QUERY>[^\#]*))?)(?:\#(?<REF>.*))?$";
        Regex::new(pattern).expect("it is valid")
    });
    let text = URL.captures(url.trim())?.name(part)?.as_str();
    match key {
        None => Some(text),
        Some(key) if part == "QUERY" => {
            text.split('&').find_map(|it| it.strip_prefix(key)?.strip_prefix('='))
        }
        Some(_) => None,
    }
}
