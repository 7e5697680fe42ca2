//! The server that the script `minio` starts, seen directly. The tests of whole jobs use this too.

use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub const KEY_ID: &str = "test-key-id";
pub const SECRET_KEY: &str = "test-secret-key";

pub fn address() -> SocketAddr {
    let address = std::env::var("CHAINRING_S3").expect("CHAINRING_S3 is not set");
    Some(address.parse().unwrap()).filter(|it: &SocketAddr| it.ip().is_loopback()).unwrap()
}

/// The environment of a client of `endpoint`.
pub fn variables(endpoint: SocketAddr) -> Vec<(String, String)> {
    let variables = [
        ("AWS_ENDPOINT_URL", &*format!("http://{endpoint}")),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
    ];
    variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// Gives a process these variables, and none of the user's own for S3.
#[allow(dead_code, reason = "only the tests of other crates start processes")]
pub fn connect(command: &mut Command, endpoint: SocketAddr) {
    let inherited = std::env::vars_os().map(|(name, _)| name);
    for name in inherited.filter(|name| name.to_string_lossy().starts_with("AWS_")) {
        command.env_remove(name);
    }
    command.envs(variables(endpoint));
}

/// Connectors take their keys and their endpoint from the environment, which the script `minio` sets.
#[allow(dead_code, reason = "only the tests of other crates have connectors")]
pub fn assert_is_this_process_connected() {
    for (name, value) in variables(address()) {
        assert_eq!(std::env::var(&name).ok(), Some(value), "{name}");
    }
}

/// Sends a request that asks for its connection to be closed, and gives the whole answer.
pub fn exchange(request: &[u8]) -> Vec<u8> {
    let (mut stream, mut answer) = (TcpStream::connect(address()).unwrap(), Vec::new());
    // The server may refuse it and hang up before all is sent.
    let _ = stream.write_all(request);
    let _ = stream.read_to_end(&mut answer);
    answer
}

/// The body of the answer, if that is a success.
fn call(method: &str, target: &str, body: &[u8]) -> Option<Vec<u8>> {
    let (host, len) = (address(), body.len());
    let head = format!(
        "{method} /tests{target} HTTP/1.0\r\nhost: {host}\r\ncontent-length: {len}\r\n\r\n"
    );
    let answer = exchange(&[head.as_bytes(), body].concat());
    let head_len = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4;
    answer.starts_with(b"HTTP/1.0 2").then(|| answer[head_len..].to_vec())
}

/// A prefix that no other test uses, with characters that need encoding.
pub struct Prefix(String);

impl Prefix {
    pub fn new() -> Self {
        Self(format!("{:016x}/caf\u{e9} 100%25+?#", RandomState::new().hash_one(())))
    }

    pub fn url(&self, name: &str) -> String {
        format!("s3://tests/{}/{name}", self.0)
    }

    fn key(&self, name: &str) -> String {
        let key = format!("{}/{name}", self.0);
        utf8_percent_encode(&key, NON_ALPHANUMERIC).to_string().replace("%2F", "/")
    }

    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        call("GET", &format!("/{}", self.key(name)), &[])
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        call("PUT", &format!("/{}", self.key(name)), bytes).unwrap();
    }

    pub fn delete(&self, name: &str) {
        call("DELETE", &format!("/{}", self.key(name)), &[]).unwrap();
    }

    /// The rest of each name that begins with `start`, sorted.
    pub fn names(&self, start: &str) -> Vec<String> {
        let listing = call("GET", &format!("?encoding-type=url&prefix={}", self.key(start)), &[]);
        let listing = String::from_utf8(listing.unwrap()).unwrap().replace('+', " ");
        let keys = listing.split("<Key>").skip(1).map(|it| it.split_once('<').unwrap().0);
        let skipped = self.0.len() + 1 + start.len();
        keys.map(|key| percent_decode_str(key).decode_utf8().unwrap()[skipped..].into()).collect()
    }

    /// Whether a multipart upload of this object is neither completed nor aborted.
    pub fn has_upload(&self, name: &str) -> bool {
        let listing = call("GET", &format!("?uploads&prefix={}", self.key(name)), &[]).unwrap();
        String::from_utf8(listing).unwrap().contains("<UploadId>")
    }
}
