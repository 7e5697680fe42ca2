//! A login that fails, against a broker that knows nothing but the start of SCRAM.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use chainring::io::Kafka;
use chainring::source::{Discovery, Source};
use chainring::{Env, Permanent};
use tempfile::tempdir;

use crate::topic::Topic;
use crate::{example, shell};

const LOGIN: [(&str, &str); 4] = [
    ("security.protocol", "SASL_PLAINTEXT"),
    ("sasl.mechanism", "SCRAM-SHA-512"),
    ("sasl.username", "me"),
    ("sasl.password", "wrong"),
];

fn logging_in(address: String, more: &[(&str, &str)]) -> Kafka {
    LOGIN.iter().chain(more).fold(Kafka::new(address), |it, (name, value)| it.set(*name, value))
}

/// Gives its address. It has the client hash its password so many times, and then refuses it.
fn refusing_broker(iterations: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || serve(client, iterations));
        }
    });
    address
}

fn serve(mut client: TcpStream, iterations: u32) -> io::Result<()> {
    const METADATA: u8 = 3;
    const SASL_HANDSHAKE: u8 = 17;
    const API_VERSIONS: u8 = 18;
    const SASL_AUTHENTICATE: u8 = 36;
    const AUTHENTICATION_FAILED: u8 = 58;
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    loop {
        let mut length = [0; 4];
        client.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        client.read_exact(&mut request)?;
        let text = String::from_utf8_lossy(&request);
        let answer = match (request[1], text.split_once("n=me,r=")) {
            (API_VERSIONS, _) => {
                let newest = [(METADATA, 4), (SASL_HANDSHAKE, 1), (SASL_AUTHENTICATE, 0)];
                let ranges = newest.map(|(key, version)| [0, key, 0, 0, 0, version, 0]);
                [&[0, 0, newest.len() as u8 + 1], ranges.as_flattened(), &[0; 5]].concat()
            }
            (SASL_HANDSHAKE, _) => vec![0; 6],
            (_, Some((_, nonce))) => {
                let challenge = format!("r={nonce}more,s=c2FsdA==,i={iterations}");
                [vec![0; 4], sized(challenge.as_bytes())].concat()
            }
            _ => [&[0, AUTHENTICATION_FAILED, 0, 14][..], b"wrong password", &[0; 4]].concat(),
        };
        let correlation_id = &request[4..8];
        client.write_all(&sized(&[correlation_id, &answer].concat()))?;
    }
}

#[test]
fn a_refused_login_is_not_met_with_restarts() {
    let source = logging_in(refusing_broker(4096), &[]).source(["a"]);
    let error = source.discover(&mut None, &mut Discovery::new(1)).unwrap_err();
    assert!(error.is::<Permanent>() && error.to_string().contains("wrong password"), "{error}");
}

/// A library that draws out the end of a process, after its `atexit` handlers. A thread that still
/// uses what they have freed then crashes every time, and not only now and then.
const SLOW_EXIT: &str = "#include <unistd.h>
__attribute__((destructor)) static void linger(void) { sleep(1); }";

/// Compiles that library, for `LD_PRELOAD`.
fn slow_exit(directory: &Path) -> PathBuf {
    let [source, library] = ["slow.c", "slow.so"].map(|name| directory.join(name));
    fs::write(&source, SLOW_EXIT).unwrap();
    shell(&format!("cc -shared -fPIC {source:?} -o {library:?}"));
    library
}

/// So many keep the client's threads inside OpenSSL when the process exits.
const MANY_ITERATIONS: u32 = 1_000_000;

const RECONNECT_AT_ONCE: [(&str, &str); 2] =
    [("reconnect.backoff.ms", "1"), ("reconnect.backoff.max.ms", "1")];

#[test]
#[ignore = "needs the example `rollup` and a C compiler"]
fn a_job_that_fails_during_a_login_exits_with_its_message() {
    let (address, directory) = (refusing_broker(MANY_ITERATIONS), tempdir().unwrap());
    let properties = LOGIN.iter().chain(&RECONNECT_AT_ONCE);
    let properties = Vec::from_iter(properties.map(|(name, value)| format!("{name}={value}")));
    let mut rollup = example("rollup");
    rollup.env("LD_PRELOAD", slow_exit(directory.path()));
    rollup.args("--time at --key by --sum amount --window 1s".split(' '));
    rollup.arg(format!("kafka://{address}/orders?{}", properties.join("&")));
    let output = rollup.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    // 2 if the refusal comes before the timeout, and else 1. A crash has no code.
    assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {said}", output.status);
    assert!(said.contains(&address), "{said}");
}

/// It runs itself as a process, which is told the broker.
#[test]
#[ignore = "needs a C compiler"]
fn a_program_that_made_a_client_before_its_job_exits_without_a_crash() {
    const BROKER: &str = "CHAINRING_REFUSING_BROKER";
    if let Ok(address) = env::var(BROKER) {
        drop(Topic::mocked());
        let kafka = logging_in(address, &RECONNECT_AT_ONCE);
        let env = Env::new();
        env.source(kafka.source(["orders"]).json::<u32>()).for_each(drop);
        env.execute("login").unwrap_err();
        return;
    }
    let (mut program, directory) = (Command::new(env::current_exe().unwrap()), tempdir().unwrap());
    program.args(["--ignored", "--exact", thread::current().name().unwrap()]);
    program.env(BROKER, refusing_broker(MANY_ITERATIONS));
    let output = program.env("LD_PRELOAD", slow_exit(directory.path())).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{}: {said}", output.status);
}
