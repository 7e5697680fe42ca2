//! The shell, on a pseudo-terminal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Folder;

const PROMPT: &str = "sql> ";

struct Shell {
    process: Child,
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    /// What it has written after the last text that was waited for.
    unread: String,
}

impl Shell {
    /// `home` gets the history.
    fn start(home: &Folder) -> Self {
        let size = Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let terminal = openpty(&size, None).unwrap();
        let side = || terminal.slave.try_clone().unwrap();
        let mut command = home.command(&[]);
        command.env("HOME", home.0.path()).env("TERM", "xterm");
        let process = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        let keyboard = File::from(terminal.master);
        let (mut output, (sender, screen)) = (keyboard.try_clone().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                let _ = sender.send(bytes[..length].to_vec());
            }
        });
        Self { process, keyboard, screen, unread: String::new() }
    }

    /// Waits for the prompt first, since keys that come before it are not edited.
    #[track_caller]
    fn types(&mut self, keys: &str) {
        self.shows(PROMPT);
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn shows(&mut self, text: &str) {
        while !self.unread.contains(text) {
            let Ok(bytes) = self.screen.recv_timeout(Duration::from_secs(60)) else {
                panic!("{text:?} is not in {:?}", self.unread);
            };
            self.unread += &String::from_utf8_lossy(&bytes);
        }
        self.unread = self.unread.split_once(text).unwrap().1.to_owned();
    }

    /// Ends it with Ctrl-D.
    #[track_caller]
    fn end(mut self) {
        self.types("\x04");
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn a_statement_spans_lines_and_an_error_leaves_the_session_as_it_was() {
    let home = Folder::with(&[]);
    let mut shell = Shell::start(&home);
    shell.types("CREATE VIEW v AS\rSELECT 600 * 7 AS n; SELECT m FROM v;\r");
    shell.shows("error: ");
    shell.types("SELECT n FROM v;\r");
    shell.shows("4200");
    shell.end();
}

#[test]
fn an_interrupt_ends_the_query_and_not_the_shell() {
    let home = Folder::with(&[]);
    let mut shell = Shell::start(&home);
    let table = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen');";
    // The second interrupt of a process must not count as one that is repeated.
    for before in [table, ""] {
        shell.types(&format!("{before} SELECT COUNT(*) FROM t;\r"));
        shell.shows("(1 row; Ctrl-C ends the query)");
        kill(Pid::from_raw(shell.process.id() as i32), Signal::SIGINT).unwrap();
        shell.shows("(1 row)");
    }
    shell.end();
}

#[test]
fn the_history_outlasts_the_shell_but_for_passwords() {
    let home = Folder::with(&[]);
    let mut shell = Shell::start(&home);
    shell.types("SELECT 600 * 7;\r");
    shell.shows("4200");
    shell.types("CREATE TABLE t (n INT) WITH ('connector' = 'none', 'password' = 'hunter2'); SELECT * FROM t;\r");
    shell.shows("error: ");
    shell.end();
    let history = fs::read_to_string(home.0.path().join(".chainring_sql_history")).unwrap();
    assert!(!history.contains("hunter2"), "{history}");

    let mut shell = Shell::start(&home);
    let arrow_up = "\x1b[A";
    shell.types(&format!("{arrow_up}\r"));
    shell.shows("4200");
    shell.end();
}
