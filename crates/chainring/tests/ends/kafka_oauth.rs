//! OAUTHBEARER, through a front that checks the login and passes all else on to a mock cluster.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, SystemTime};

use chainring::io::{Kafka, OAuthToken};
use parking_lot::Mutex;

use crate::fails;
use crate::support::{env_with, eventually};
use crate::topic::Topic;

const SASL_HANDSHAKE: u8 = 17;
const API_VERSIONS: u8 = 18;
const SASL_AUTHENTICATE: u8 = 36;

#[derive(Default)]
struct Front {
    /// What clients have logged in with.
    logins: Mutex<Vec<String>>,
    connections: Mutex<Vec<TcpStream>>,
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

impl Front {
    /// Gives it with a client's way to it.
    fn start(broker: &str) -> (Arc<Self>, Kafka) {
        let (listener, front) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Self>::default());
        let (address, broker, shared) =
            (listener.local_addr().unwrap(), broker.to_owned(), front.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (front, broker) = (shared.clone(), TcpStream::connect(&broker).unwrap());
                thread::spawn(move || front.serve(client, broker));
            }
        });
        (front, Kafka::new(address.to_string()).set("security.protocol", "SASL_PLAINTEXT"))
    }

    fn serve(&self, mut client: TcpStream, mut broker: TcpStream) -> io::Result<()> {
        self.connections.lock().push(client.try_clone()?);
        // Answers name the broker by its host and its port, which must be the front's.
        let place = |port: u16| [b"127.0.0.1", &u32::from(port).to_be_bytes()[..]].concat();
        let (real, own) = (place(broker.peer_addr()?.port()), place(client.local_addr()?.port()));
        let mut is_logged_in = false;
        loop {
            let request = frame(&mut client)?;
            let answer = match request[1] {
                SASL_HANDSHAKE => [&request[4..8], &[0; 6]].concat(),
                SASL_AUTHENTICATE => {
                    let login = String::from_utf8_lossy(&request).into_owned();
                    is_logged_in = login.contains("auth=Bearer good");
                    self.logins.lock().push(login);
                    let verdict: &[u8] =
                        if is_logged_in { &[0; 4] } else { b"\0\x3A\0\x09bad token" };
                    [&request[4..8], verdict, &[0; 4]].concat()
                }
                key => {
                    assert!(is_logged_in || key == API_VERSIONS);
                    broker.write_all(&sized(&request))?;
                    let mut answer = frame(&mut broker)?;
                    if key == API_VERSIONS && answer[4..6] == [0, 0] {
                        add_sasl_versions(&mut answer, request[3] >= 3);
                    }
                    while let Some(at) = answer.windows(real.len()).position(|it| it == real) {
                        answer[at..at + own.len()].copy_from_slice(&own);
                    }
                    answer
                }
            };
            client.write_all(&sized(&answer))?;
        }
    }
}

fn add_sasl_versions(answer: &mut Vec<u8>, is_flexible: bool) {
    let (count, width) = if is_flexible { (6, 7) } else { (9, 6) };
    answer[count] += 2;
    for range in [[0, SASL_HANDSHAKE, 0, 0, 0, 1, 0], [0, SASL_AUTHENTICATE, 0, 0, 0, 0, 0]] {
        answer.splice(count + 1..count + 1, range[..width].iter().copied());
    }
}

#[test]
fn sources_and_sinks_log_in_with_fresh_tokens() {
    let (cluster, input) = Topic::mocked();
    let (output, (front, kafka)) = (Topic::on(&cluster, "out", 1), Front::start(&input.brokers));
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let kafka = kafka.oauth_bearer(move || match counter.fetch_add(1, Relaxed) {
        1 => Err("the identity provider is away".into()),
        call => {
            let life = Duration::from_secs(if call == 0 { 3 } else { 3600 });
            Ok(OAuthToken::new(format!("good{call}\n"), SystemTime::now() + life)
                .with_extension("logicalCluster", "c1"))
        }
    });
    let env = env_with(&["parallelism.default=1"]);
    env.source(kafka.source([&input.name]).json::<u32>()).sink(kafka.sink(&output.name));
    let job = env.start("oauth").unwrap();
    input.fill(0, [1]);
    eventually("the first arrives", || output.values::<u32>() == [1]);
    assert!(front.logins.lock()[0].ends_with("auth=Bearer good0\x01logicalCluster=c1\x01\x01"));

    eventually("the token is renewed", || calls.load(Relaxed) == 3);
    front.connections.lock().drain(..).for_each(|it| drop(it.shutdown(std::net::Shutdown::Both)));
    input.fill(0, [2]);
    eventually("the second arrives", || output.values::<u32>() == [1, 2]);
    assert!(front.logins.lock().last().unwrap().contains("Bearer good2"));
    assert_eq!((calls.load(Relaxed), job.control().report().restarts), (3, 0));
    job.control().cancel();
    job.wait().unwrap();
}

#[test]
fn a_token_that_is_missing_or_refused_fails_the_job_without_being_shown() {
    let (_cluster, topic) = Topic::mocked();
    let (_front, kafka) = Front::start(&topic.brokers);
    let read = |kafka: Kafka| {
        let env = env_with(&["restart-strategy.type=none"]);
        env.source(kafka.source([&topic.name])).for_each(drop);
        env.execute("oauth")
    };
    fails(
        read(kafka.clone().oauth_bearer(|| Err("no role".into()))),
        &["cannot get a token", "no role"],
    );
    for (token, cause) in [("secret", "bad token"), ("secreté", "does not allow")] {
        let expires = SystemTime::now() + Duration::from_secs(60);
        let kafka = kafka.clone().oauth_bearer(move || Ok(OAuthToken::new(token, expires)));
        assert!(!fails(read(kafka), &[cause]).contains("secret"));
    }
}
