//! A server on loopback that answers as it is told.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// The lines of each request's head, by connection.
type Heard = Vec<Vec<String>>;

pub struct Site {
    pub address: String,
    heard: Arc<Mutex<Heard>>,
}

impl Site {
    /// Answers each request's target with a whole HTTP response, until the tests end. An empty
    /// answer hangs up.
    pub fn serve(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let site = Self { address, heard: Arc::default() };
        let heard = site.heard.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                heard.lock().unwrap().push(Vec::new());
                converse(&stream, &answer, &heard);
            }
        });
        site
    }

    pub fn connections(&self) -> usize {
        self.heard.lock().unwrap().len()
    }

    /// The lines of all requests that start like this.
    pub fn lines(&self, start: &str) -> Vec<String> {
        let all = self.heard.lock().unwrap().concat();
        all.into_iter().filter(|line| line.starts_with(start)).collect()
    }
}

fn converse(mut stream: &TcpStream, answer: impl Fn(&str) -> String, heard: &Mutex<Heard>) {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    loop {
        let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let Some(target) = head.first().and_then(|it| it.split(' ').nth(1)) else { return };
        let response = answer(target);
        heard.lock().unwrap().last_mut().unwrap().extend(head);
        if response.is_empty() || stream.write_all(response.as_bytes()).is_err() {
            return;
        }
    }
}
