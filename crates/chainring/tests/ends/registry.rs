//! A Schema Registry that knows the four requests of Confluent's API that a client of ours makes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

#[derive(Default)]
pub struct State {
    /// Each with its subject. An id is a place here, counted from 1.
    pub schemas: Vec<(String, Value)>,
    /// What it answers to everything, while this is set.
    pub failure: Option<u16>,
    pub requests: Vec<String>,
    /// The `Authorization` of the last request.
    pub login: Option<String>,
}

pub struct Registry {
    pub url: String,
    pub state: Arc<Mutex<State>>,
}

impl Registry {
    pub fn start() -> Self {
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let registry = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: state.clone(),
        };
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(serve(client, &state)))
        });
        registry
    }

    /// Gives its id.
    pub fn add(&self, subject: &str, stored: Value) -> u8 {
        let schemas = &mut self.state.lock().schemas;
        schemas.push((subject.to_owned(), stored));
        schemas.len() as u8
    }
}

fn serve(mut client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head = Vec::from_iter(
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
    );
    let header = |name: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|it| it.0.eq_ignore_ascii_case(name))
            .map(|it| it.1)
    };
    let mut body = vec![0; header("content-length").map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let target = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
    let state = &mut *state.lock();
    state.requests.push(target.to_owned());
    state.login = header("authorization").map(str::to_owned);
    let (status, answer) = answer(state, target, serde_json::from_slice(&body).unwrap_or_default());
    let answer = answer.to_string();
    write!(
        client,
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{answer}",
        answer.len()
    )
}

fn answer(state: &mut State, path: &str, body: Value) -> (u16, Value) {
    let missing = |code: u32| (404, json!({"error_code": code, "message": "not found"}));
    if let Some(status) = state.failure {
        return (status, json!({"error_code": status, "message": "out of order"}));
    }
    let of_subject = |subject: &str| {
        Vec::from_iter(
            (1..)
                .zip(&state.schemas)
                .filter(|it| it.1.0 == subject)
                .map(|(id, it)| (id, it.1.clone())),
        )
    };
    let find = |subject| {
        of_subject(subject).into_iter().find(|it| it.1["schema"] == body["schema"]).map(|it| it.0)
    };
    let names =
        Vec::from_iter(path.split('/').map(|it| percent_decode_str(it).decode_utf8_lossy()));
    match Vec::from_iter(names.iter().skip(1).map(|it| &**it))[..] {
        ["schemas", "ids", id] => {
            let stored = state.schemas.get(id.parse::<usize>().unwrap().wrapping_sub(1));
            stored.map_or(missing(40403), |stored| (200, stored.1.clone()))
        }
        ["subjects", subject, "versions", version] => of_subject(subject)
            .get(version.parse::<usize>().unwrap() - 1)
            .map_or(missing(40402), |it| (200, it.1.clone())),
        ["subjects", subject] => {
            find(subject).map_or(missing(40403), |id: usize| (200, json!({"id": id})))
        }
        ["subjects", subject, "versions"] => {
            let id = find(subject).unwrap_or(state.schemas.len() + 1);
            if id > state.schemas.len() {
                state.schemas.push((subject.to_owned(), json!({"schema": body["schema"]})));
            }
            (200, json!({"id": id}))
        }
        _ => missing(404),
    }
}
