//! The result of a query that never ends, as a table that updates in place.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use chainring_plan::counted;
use chainring_sql::{Chunk, RowKind, RowText};
use console::{Term, truncate_str};
use parking_lot::Mutex;

use super::formats::Printer;
use super::table::{Layout, NULL};

const REFRESH: Duration = Duration::from_millis(100);

/// More than any terminal shows.
const KEPT_INSERTS: usize = 500;

type Row = Vec<String>;

/// A new row takes the place that was left last, so an update stays where it is.
#[derive(Default)]
struct Rows {
    places: VecDeque<Option<Row>>,
    /// Only for a result that updates.
    places_of: HashMap<Row, Vec<usize>>,
    vacant: Vec<usize>,
    count: usize,
}

impl Rows {
    fn append(&mut self, row: Row) {
        self.count += 1;
        self.places.push_back(Some(row));
        self.places.drain(..self.places.len().saturating_sub(KEPT_INSERTS));
    }

    fn apply(&mut self, kind: RowKind, row: Row) {
        if kind.adds() {
            let place = self.vacant.pop().unwrap_or(self.places.len());
            self.places.resize(self.places.len().max(place + 1), None);
            self.places[place] = Some(row.clone());
            self.places_of.entry(row).or_default().push(place);
            self.count += 1;
        } else if let Some(mut places) = self.places_of.remove(&row) {
            let place = places.pop().expect("no entry is empty");
            self.places_of.extend((!places.is_empty()).then_some((row, places)));
            self.places[place] = None;
            self.vacant.push(place);
            self.count -= 1;
        }
    }
}

struct Screen {
    rows: Rows,
    layout: Layout,
    lines_drawn: usize,
    is_stale: bool,
}

impl Screen {
    /// A result that updates is shown from its top, and any other by its newest rows.
    fn draw(&mut self, footer: &str) -> io::Result<()> {
        let terminal = Term::buffered_stdout();
        let (height, width) = terminal.size();
        let room = usize::from(height).saturating_sub(5).max(1);
        let skipped = if self.rows.places_of.is_empty() {
            self.rows.places.len().saturating_sub(room)
        } else {
            0
        };
        let shown = Vec::from_iter(self.rows.places.iter().skip(skipped).flatten().take(room));
        shown.iter().for_each(|row| self.layout.widen(row));
        let part = if shown.len() < self.rows.count {
            format!("{} of ", shown.len())
        } else {
            String::new()
        };
        let footer = format!("({part}{}{footer})", counted(self.rows.count, "row"));
        let lines = self
            .layout
            .heading()
            .into_iter()
            .chain(shown.iter().map(|row| self.layout.line(row)))
            .chain([footer]);
        terminal.clear_line()?;
        terminal.clear_last_lines(std::mem::replace(&mut self.lines_drawn, shown.len() + 3))?;
        for line in lines {
            terminal.write_line(&truncate_str(&line, usize::from(width).saturating_sub(1), "…"))?;
        }
        self.is_stale = false;
        terminal.flush()
    }
}

pub struct LiveTable {
    text: RowText,
    updates: bool,
    screen: Arc<Mutex<Screen>>,
}

impl LiveTable {
    pub fn new(text: RowText, updates: bool) -> Self {
        let screen = Screen {
            rows: Rows::default(),
            layout: Layout::new(&text, false),
            lines_drawn: 0,
            is_stale: false,
        };
        let screen = Arc::new(Mutex::new(screen));
        let watched = Arc::downgrade(&screen);
        std::thread::spawn(move || {
            while let Some(screen) = watched.upgrade() {
                if let Some(mut screen) = Some(screen.lock()).filter(|screen| screen.is_stale) {
                    // The last drawing reports a terminal that has gone.
                    let _ = screen.draw(RUNNING);
                }
                drop(screen);
                std::thread::sleep(REFRESH);
            }
        });
        Self { text, updates, screen }
    }
}

const RUNNING: &str = "; Ctrl-C ends the query";

impl Printer for LiveTable {
    fn print(&mut self, chunk: &Chunk) -> io::Result<()> {
        let mut screen = self.screen.lock();
        for (kind, row) in self.text.rows(chunk, NULL) {
            if self.updates { screen.rows.apply(kind, row) } else { screen.rows.append(row) }
        }
        screen.is_stale = true;
        if screen.lines_drawn == 0 { screen.draw(RUNNING) } else { Ok(()) }
    }

    fn finish(&mut self) -> io::Result<()> {
        let mut screen = self.screen.lock();
        // The job has written a line about its stop, below the table.
        screen.lines_drawn += usize::from(screen.lines_drawn > 0);
        screen.draw("")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_stays_in_the_place_of_its_row() {
        let mut rows = Rows::default();
        use RowKind::{Delete, Insert, UpdateAfter, UpdateBefore};
        for (kind, row) in [
            (Insert, "a1"),
            (Insert, "b1"),
            (Insert, "b1"),
            (UpdateBefore, "a1"),
            (UpdateAfter, "a2"),
            (Delete, "b1"),
        ] {
            rows.apply(kind, vec![row.to_owned()]);
        }
        assert_eq!(Vec::from_iter(rows.places.iter().flatten().flatten()), ["a2", "b1"]);
        assert_eq!(rows.count, 2);
    }
}
