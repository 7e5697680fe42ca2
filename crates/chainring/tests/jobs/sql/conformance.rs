//! Scripts with the results that Flink has given. `corpus/README.md` says how they were recorded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use chainring::testing::Harness;
use chainring::{Env, Fallible};
use chainring_sql::{Answer, Chunk, ChunkHandler, Column, Ending, Query, Script, Statement};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value as Json;

const CASES: [&str; 2] =
    [include_str!("../../corpus/sql.jsonl"), include_str!("../../corpus/sql-more.jsonl")];

#[derive(Deserialize)]
struct Case {
    id: String,
    files: BTreeMap<String, String>,
    sql: String,
    expect: Expected,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Expected {
    Error { error: String, message: String },
    Table { columns: Vec<(String, String)>, append_only: bool, rows: Vec<Vec<Json>> },
}

/// What a changelog leaves, as the JSON of each row.
#[derive(Default)]
struct Table {
    rows: Vec<String>,
    retractions: usize,
}

fn keeper(query: &Query, table: Arc<Mutex<Table>>) -> ChunkHandler {
    let text = query.text.clone();
    Arc::new(move |chunk: &Chunk| {
        let (columns, mut table) = (Column::all(chunk.columns()), table.lock());
        for row in 0..chunk.rows() {
            let mut json = String::new();
            for (index, column) in columns.iter().enumerate() {
                json.push(if index == 0 { '[' } else { ',' });
                text.json(index, &column.get(row), true, &mut json);
            }
            json.push(']');
            if chunk.kind(row).adds() {
                table.rows.push(json);
            } else {
                let place = table.rows.iter().position(|it| *it == json);
                table.rows.swap_remove(place.ok_or(format!("{json} is retracted, but not there"))?);
                table.retractions += 1;
            }
        }
        Ok(())
    })
}

type Run = fn(Env) -> chainring::Result;

fn result_of(case: &Case, run: Run) -> Fallible<(Query, Table)> {
    let folder = tempfile::tempdir()?;
    case.files
        .iter()
        .try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
    let text = case.sql.replace("'path' = '", &format!("'path' = '{}/", folder.path().display()));
    let (env, table) = (Env::new(), Arc::<Mutex<Table>>::default());
    env.set("chainring.sql.overflow", "flink").set("table.local-time-zone", "UTC");
    let (mut sql, settings, mut query) = (env.sql(), env.settings(), None);
    for statement in Statement::parse(&Script::new(&case.id, text))? {
        if let Answer::Run(job) = sql.session().execute(&statement, &settings)? {
            query = Some(sql.add_query(&job, (Ending::Changelog, true), |it| {
                Some(keeper(it, table.clone()))
            })?);
        }
    }
    run(env)?;
    Ok((query.ok_or("no query")?, std::mem::take(&mut table.lock())))
}

fn is_same(flinks: &Json, ours: &Json, tolerance: f64) -> bool {
    match (flinks, ours) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() => {
            let [a, b] = [a, b].map(|it| it.as_f64().unwrap());
            (a - b).abs() <= (tolerance * a.abs()).max(1e-12)
        }
        (Json::Array(a), Json::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b, tolerance))
        }
        _ => flinks == ours,
    }
}

/// A type without what we do not track: whether it takes `NULL`, and how long its text can be.
fn outline(ty: &str) -> String {
    let ty =
        [" NOT NULL", " *ROWTIME*", "`"].iter().fold(ty.to_owned(), |ty, it| ty.replace(it, ""));
    let lengths = regex_lite::Regex::new(r"(VAR)?(CHAR|BINARY)\(\d+\)|STRING|BYTES").unwrap();
    lengths.replace_all(&ty, "TEXT").into_owned()
}

fn check(case: &Case, run: Run) -> Fallible {
    let (columns, append_only, rows) = match &case.expect {
        // Flink cannot run this sound query.
        Expected::Error { error, message }
            if error == "unsupported" && !message.contains("time attribute type") =>
        {
            return Ok(());
        }
        Expected::Error { message, .. } if result_of(case, run).is_ok() => {
            return Err(format!("Flink says: {message}").into());
        }
        Expected::Error { .. } => return Ok(()),
        Expected::Table { columns, append_only, rows } => (columns, *append_only, rows),
    };
    let (query, table) = result_of(case, run)?;
    for ((name, ty), ours) in columns.iter().zip(query.fields()) {
        if *name != ours.name || outline(ty) != outline(&ours.ty.to_string()) {
            return Err(
                format!("Flink has `{name}` {ty}, and we `{}` {}", ours.name, ours.ty).into()
            );
        }
    }
    if append_only && (query.updates || table.retractions > 0) {
        return Err("Flink only inserts".into());
    }
    let mut ours = table
        .rows
        .iter()
        .map(|row| serde_json::from_str(row))
        .collect::<Result<Vec<Vec<Json>>, _>>()?;
    for row in rows {
        let tolerances =
            || columns.iter().map(|(_, ty)| if ty.contains("FLOAT") { 1e-6 } else { 1e-9 });
        let is_near = |other: &Vec<Json>| {
            row.iter().zip(other).zip(tolerances()).all(|((a, b), it)| is_same(a, b, it))
        };
        let place =
            ours.iter().position(|other| other == row).or_else(|| ours.iter().position(is_near));
        ours.swap_remove(place.ok_or_else(|| format!("{} is missing", Json::from(row.clone())))?);
    }
    ours.pop().map_or(Ok(()), |row| Err(format!("{} is one too many", Json::from(row)).into()))
}

fn all_agree(run: Run) {
    let cases = CASES
        .iter()
        .flat_map(|file| file.lines())
        .map(|line| serde_json::from_str::<Case>(line).unwrap());
    let verdicts = Vec::from_iter(
        cases.map(|case| check(&case, run).map_err(|why| format!("{}: {why}", case.id))),
    );
    assert!(verdicts.len() > 600);
    let differences = Vec::from_iter(verdicts.into_iter().filter_map(Result::err));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn all_agree_on_one_thread() {
    all_agree(|env| env.execute("case").map(drop));
}

#[test]
fn all_agree_at_parallelism_3() {
    all_agree(|env| {
        env.set("parallelism.default", 3);
        env.execute("case").map(drop)
    });
}

#[test]
fn all_agree_with_a_restore_after_every_batch() {
    static RESTORES: AtomicUsize = AtomicUsize::new(0);
    all_agree(|env| {
        env.set("chainring.batch-size", 3);
        let mut job = Harness::new(env)?;
        while job.read_batch()? {
            job.restore()?;
            RESTORES.fetch_add(1, Ordering::Relaxed);
        }
        job.finish().map(drop)
    });
    assert!(RESTORES.load(Ordering::Relaxed) > 3000, "{RESTORES:?}");
}

#[test]
fn all_agree_with_all_state_spilled() {
    all_agree(|env| {
        env.set("chainring.memory.budget", "1k")
            .set("chainring.batch-size", 1)
            .set("parallelism.default", 2);
        env.execute("case").map(drop)
    });
}
