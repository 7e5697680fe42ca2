//! Random writers, looks, reads and crashes, in any order.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;

use super::{INTERVAL, World, gzip};
use crate::Csv;

/// The run of records that it belongs to, its place in that, and some text.
type Row = (usize, usize, String);
type Files = World<Csv<Row>>;

const HEADER: &str = "run,n,text\r\n";
const TEXT: &str = "a \"é\",\n😀";

/// One system call, more or less. Anything may happen between two of them.
enum Act {
    Append(String, Vec<u8>),
    Write(String, Vec<u8>),
    Deliver(String, Vec<u8>),
    Rename(String, String),
    Remove(String),
}

/// A program that writes under one name, and what it is in the middle of.
struct Writer {
    name: String,
    run: usize,
    /// What its file has, once all acts are done.
    text: Vec<u8>,
    generations: Vec<&'static str>,
    acts: VecDeque<Act>,
}

struct Script {
    random: Rng,
    /// How many records each run has.
    runs: Vec<usize>,
}

impl Script {
    fn begin(&mut self, writer: &mut Writer) {
        (writer.run, writer.text) = (self.runs.len(), Vec::new());
        self.runs.push(0);
    }

    /// Adds a few rows to the writer's text, and gives their bytes.
    fn rows(&mut self, writer: &mut Writer) -> Vec<u8> {
        let mut rows = String::from(if writer.text.is_empty() { HEADER } else { "" });
        for _ in 0..self.random.usize(0..4) {
            let (run, quoted) = (writer.run, TEXT.replace('"', "\"\""));
            rows += &format!("{run},{},\"{quoted}\"\r\n", self.runs[run]);
            self.runs[run] += 1;
        }
        writer.text.extend(rows.as_bytes());
        rows.into_bytes()
    }

    fn in_pieces(&mut self, writer: &mut Writer, name: &str, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let piece = bytes.split_off(..self.random.usize(1..=bytes.len())).unwrap();
            writer.acts.push_back(Act::Append(name.to_owned(), piece.to_vec()));
        }
    }

    fn plan_for_log(&mut self, log: &mut Writer) {
        let name = log.name.clone();
        if self.random.usize(..3) > 0 {
            let rows = self.rows(log);
            return self.in_pieces(log, &name, &rows);
        }
        for (index, end) in log.generations.iter().enumerate().rev() {
            let [from, to] = [1, 2].map(|step| format!("{name}.{}{end}", index + step));
            log.acts.push_back(Act::Rename(from, to));
        }
        let (rotated, text) = (format!("{name}.1"), log.text.clone());
        if self.random.bool() {
            log.acts.push_back(Act::Rename(name.clone(), rotated.clone()));
        } else {
            log.acts.push_back(Act::Write(rotated.clone(), Vec::new()));
            self.in_pieces(log, &rotated, &text);
        }
        log.acts.push_back(Act::Write(name, Vec::new()));
        log.generations.insert(0, if self.random.bool() { ".gz" } else { "" });
        if log.generations[0] == ".gz" {
            self.in_pieces(log, &format!("{rotated}.gz"), &gzip(text));
            log.acts.push_back(Act::Remove(rotated));
        }
        self.begin(log);
    }

    fn plan_for_uploads(&mut self, uploads: &mut Writer) {
        let is_longer_copy = !uploads.text.is_empty() && self.random.usize(..3) == 0;
        if !is_longer_copy {
            self.begin(uploads);
        }
        self.rows(uploads);
        let (name, text) = (format!("{}{}.csv", uploads.name, uploads.run), uploads.text.clone());
        match self.random.usize(..5) {
            1.. if is_longer_copy => uploads.acts.push_back(Act::Deliver(name, text)),
            0 => {
                uploads.acts.push_back(Act::Write(name.clone(), Vec::new()));
                self.in_pieces(uploads, &name, &text);
            }
            1 => {
                self.in_pieces(uploads, &format!("{name}.part"), &text);
                uploads.acts.push_back(Act::Rename(format!("{name}.part"), name));
            }
            2 => {
                self.in_pieces(uploads, &format!("{name}.gz"), &gzip(text));
                uploads.text.clear();
            }
            _ => uploads.acts.push_back(Act::Deliver(name, text)),
        }
    }
}

fn perform(act: Act, files: &mut Files) {
    match act {
        Act::Append(name, bytes) => files.append(&name, bytes),
        Act::Write(name, bytes) => files.write(&name, bytes),
        Act::Deliver(name, bytes) => files.deliver(&name, bytes),
        Act::Rename(from, to) => files.rename(&from, &to),
        Act::Remove(name) => files.remove(&name),
    }
}

fn check(seed: u64) {
    let mut script = Script { random: Rng::with_seed(seed), runs: Vec::new() };
    // With a pattern, rotated logs and unfinished uploads are no inputs.
    let pattern = if script.random.bool() { "" } else { "*.[cl][so][vg]" };
    let source = |inbox: PathBuf| {
        let paths = [inbox.join(pattern), inbox.join("*.csv.gz")];
        Csv::from_paths(paths).select(["run", "n", "text"]).follow(INTERVAL)
    };
    let mut files = World::new(source);
    let mut writers = ["a.log", "b.log", "upload"].map(|name| {
        let (text, generations, acts) = Default::default();
        Writer { name: name.to_owned(), run: 0, text, generations, acts }
    });
    for log in &mut writers[..2] {
        script.begin(log);
        files.write(&log.name, "");
    }
    files.look();
    let mut checkpoint = files.state.clone();

    let looks = script.random.usize(1..8);
    for _ in 0..300 {
        let is_calm = writers.iter().all(|writer| writer.acts.is_empty());
        let random = &mut script.random;
        match random.usize(..40) {
            roll if roll < looks => files.look(),
            8..16 if !files.ids().is_empty() => {
                files.poll(random.choice(files.ids()).unwrap(), random.usize(1..4));
            }
            16 | 17 => checkpoint = files.state.clone(),
            18 => {
                files.state = checkpoint.clone();
                if random.usize(..4) == 0 && pattern.is_empty() {
                    files.copy_inbox();
                }
                files.restore_as(source);
                files.look();
                checkpoint = files.state.clone();
            }
            19 => {
                while let Some(act) = writers.iter_mut().find_map(|writer| writer.acts.pop_front())
                {
                    perform(act, &mut files);
                }
            }
            20..24 if is_calm => {
                files.look();
                files.now += Duration::from_secs(random.choice([15, 70, 700]).unwrap());
                files.look();
                checkpoint = files.state.clone();
            }
            _ => {
                let writer = &mut writers[random.usize(..3)];
                match writer.acts.pop_front() {
                    Some(act) => perform(act, &mut files),
                    None if writer.name == "upload" => script.plan_for_uploads(writer),
                    None => script.plan_for_log(writer),
                }
            }
        }
    }
    writers.into_iter().flat_map(|writer| writer.acts).for_each(|act| perform(act, &mut files));
    for seconds in [0, 15, 70] {
        files.step_after(seconds);
    }

    files.assert_rejected(&[]);
    assert!(!files.holds_watermark());
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for (run, number, text) in &files.state.records {
        assert_eq!(text, TEXT);
        runs.entry(*run).or_default().push(*number);
    }
    for (run, &count) in script.runs.iter().enumerate() {
        assert_eq!(runs.remove(&run).unwrap_or_default(), Vec::from_iter(0..count), "run {run}");
    }
}

#[test]
fn each_record_comes_once_and_in_the_order_of_its_file() {
    let seeds = std::env::var("CHAINRING_RANDOM_FILES").map_or(30, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        check(seed);
    }
}
