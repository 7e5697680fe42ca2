//! An HTTP proxy in front of the server, which injects faults. The tests of whole jobs use this too.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::server;

#[derive(Clone)]
pub enum Fault {
    None,
    Delay(Duration),
    /// Answers with this status and body in place of the server.
    Answer(u16, String),
    /// Hangs up, and the server never hears of the request.
    DropRequest,
    /// Hangs up after the server has carried the request out.
    DropAnswer,
    /// Hangs up half-way through the answer.
    CutAnswer,
    /// Hangs up, and keeps the request for [`Proxy::deliver_held`].
    Hold,
    /// Says nothing until the client gives up.
    Hang,
}

impl Fault {
    pub fn slow_down() -> Self {
        Self::Answer(503, "<Error><Code>SlowDown</Code></Error>".into())
    }

    /// One of the faults that a retry gets over, for about every third number.
    pub fn passing(number: u64) -> Self {
        match number % 15 {
            0 => Self::Delay(Duration::from_millis(30)),
            1 => Self::slow_down(),
            2 => Self::DropRequest,
            3 => Self::DropAnswer,
            4 => Self::CutAnswer,
            _ => Self::None,
        }
    }
}

/// A request's first line and headers.
#[derive(Clone, Debug)]
pub struct Request(pub String);

impl Request {
    /// Whether it has this method, and this text in its path or query.
    pub fn is(&self, method: &str, text: &str) -> bool {
        self.0.starts_with(method) && self.0.lines().next().unwrap().contains(text)
    }

    pub fn is_swap(&self) -> bool {
        self.is("PUT", "chainring-job.json")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

type Rule = Box<dyn FnMut(&Request) -> Fault + Send>;

#[derive(Default)]
struct Shared {
    rule: Option<Rule>,
    seen: Vec<Request>,
    held: Vec<Vec<u8>>,
}

/// It serves until the process ends.
#[derive(Clone)]
pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let serving = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let serving = serving.clone();
                thread::spawn(move || serving.serve(client));
            }
        });
        proxy
    }

    /// From now on, `rule` chooses the fault for each request.
    pub fn inject(&self, rule: impl FnMut(&Request) -> Fault + Send + 'static) {
        self.shared.lock().unwrap().rule = Some(Box::new(rule));
    }

    pub fn heal(&self) {
        self.inject(|_| Fault::None);
    }

    /// The requests since the last call.
    pub fn take_seen(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.lock().unwrap().seen)
    }

    pub fn deliver_held(&self) {
        let held = std::mem::take(&mut self.shared.lock().unwrap().held);
        assert!(!held.is_empty());
        held.iter().for_each(|request| drop(server::exchange(request)));
    }

    /// One request for each connection.
    fn serve(&self, client: TcpStream) -> io::Result<()> {
        let (mut input, mut request) = (BufReader::new(&client), Request(String::new()));
        while !request.0.ends_with("\r\n\r\n") {
            if input.read_line(&mut request.0)? == 0 {
                return Ok(());
            }
        }
        let mut body =
            vec![0; request.header("content-length").map_or(0, |it| it.parse().unwrap())];
        input.read_exact(&mut body)?;
        let head = request.0.replacen("\r\n", "\r\nconnection: close\r\n", 1);
        let bytes = [head.as_bytes(), &body].concat();
        // It comes by the clock, at any point of a test that counts or picks requests.
        if request.is("PUT", "chainring.lease") {
            return (&client).write_all(&server::exchange(&bytes));
        }

        let mut shared = self.shared.lock().unwrap();
        let fault = shared.rule.as_mut().map_or(Fault::None, |rule| rule(&request));
        shared.seen.push(request);
        if matches!(fault, Fault::Hold) {
            shared.held.push(bytes.clone());
        }
        drop(shared);

        let answer = match fault {
            Fault::None => server::exchange(&bytes),
            Fault::Delay(delay) => {
                thread::sleep(delay);
                server::exchange(&bytes)
            }
            Fault::Answer(status, body) => {
                let headers = format!("etag: \"1\"\r\ncontent-length: {}", body.len());
                format!("HTTP/1.1 {status} Fault\r\nconnection: close\r\n{headers}\r\n\r\n{body}")
                    .into()
            }
            Fault::DropRequest | Fault::Hold => Vec::new(),
            Fault::DropAnswer => server::exchange(&bytes)[..0].into(),
            Fault::CutAnswer => {
                let answer = server::exchange(&bytes);
                answer[..answer.len() / 2].into()
            }
            Fault::Hang => return input.read_to_end(&mut body).map(drop),
        };
        (&client).write_all(&answer)
    }
}
