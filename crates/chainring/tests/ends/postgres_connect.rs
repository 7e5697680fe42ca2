//! Reaching the server: TLS, libpq's variables, and hosts that do not answer.

use chainring::Outcome;
use chainring::io::Postgres;
use tempfile::tempdir;

use crate::database::{Pair, Table, pair, sql, url, write};
use crate::support::{env_with, eventually};
use crate::{PASSWORD, example, fails, silent_server, variable};

#[test]
#[ignore = "needs PostgreSQL with TLS"]
fn tls_checks_what_its_mode_says() {
    let (table, folder) =
        (Table::new("key text, value bigint"), variable("CHAINRING_CERTIFICATES"));
    let name = &table.name;
    sql(&format!(
        "CREATE FUNCTION {name}_tls() RETURNS bool RETURN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()); \
         ALTER TABLE {name} ADD tls bool DEFAULT {name}_tls()"
    ));
    let run = |host, mode, root: Option<&str>| {
        let root = root.map(|it| format!("&sslrootcert={folder}/{it}.crt")).unwrap_or_default();
        let url = format!("{}?sslmode={mode}{root}", url().replace("127.0.0.1", host));
        write([pair(mode, 0)], Postgres::new(url, name))
    };
    run("localhost", "verify-full", Some("server")).unwrap();
    run("127.0.0.1", "verify-ca", Some("server")).unwrap();
    run("127.0.0.1", "require", None).unwrap();
    run("127.0.0.1", "disable", None).unwrap();
    fails(run("127.0.0.1", "verify-full", Some("server")), &["mismatch"]);
    fails(run("localhost", "verify-full", None), &["certificate"]);
    fails(run("localhost", "require", Some("stranger")), &["certificate"]);
    let modes = sql(&format!("SELECT key, tls FROM {name} ORDER BY 1"));
    assert_eq!(modes, ["disable|f", "require|t", "verify-ca|t", "verify-full|t"]);
}

#[test]
#[ignore = "needs PostgreSQL with TLS"]
fn the_variables_of_libpq_decide_what_the_url_does_not() {
    let table = Table::new(r#"key text, start bigint, "end" bigint, count bigint, sum float8"#);
    let (directory, folder) = (tempdir().unwrap(), variable("CHAINRING_CERTIFICATES"));
    let input = directory.path().join("in.csv");
    std::fs::write(&input, "at,by,amount\n2024-01-01T00:00:00Z,a,1\n").unwrap();
    let url = url().replace(&format!(":{PASSWORD}"), "").replace("127.0.0.1", "localhost");
    let run = |root: &str| {
        let mut rollup = example("rollup");
        rollup.arg(&input).args("--time at --key by --sum amount --window 1s".split(' '));
        rollup.args(["--output", &format!("{url}?table={}", table.name)]);
        rollup.envs([("PGPASSWORD", PASSWORD), ("PGSSLMODE", "verify-full")]);
        let output = rollup.env("PGSSLROOTCERT", format!("{folder}/{root}.crt")).output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let (trusted, said) = run("stranger");
    assert!(!trusted && said.contains("certificate"), "{said}");
    let (trusted, said) = run("server");
    assert!(trusted, "{said}");
    assert_eq!(sql(&format!("SELECT key FROM {}", table.name)), ["a"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_does_not_answer_leaves_the_next_its_own_time() {
    let (table, (_server, silent)) = (Table::new("key text, value bigint"), silent_server());
    let url = url().replace('@', &format!("@{silent},")) + "?connect_timeout=3";
    write([pair("a", 1)], Postgres::new(url, &table.name)).unwrap();
    assert_eq!(table.rows::<Pair>(), [pair("a", 1)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_message_shows_a_password() {
    let (url, (_server, silent)) = (url(), silent_server());
    let place = url.split_once('@').unwrap().1;
    for (url, word) in [
        (format!("postgres://tester:hunter2@{place}"), "authentication failed"),
        (format!("postgres://nobody:a@hunter2@{place}"), "%40"),
        (format!("postgres://nobody:hunter2?@{place}"), "%3F"),
        (format!("postgres://{place}?pasword=hunter2"), "pasword"),
        (format!("postgres://nobody:hunter2@{silent}/db?connect_timeout=1"), &silent),
    ] {
        let sink = Postgres::new(url, "table");
        let shown = format!("{sink:?}") + &fails(write::<Pair>([], sink), &[word]);
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_server_that_does_not_answer_does_not_hold_up_a_cancel() {
    let (server, address) = silent_server();
    let env = env_with(&["task.cancellation.timeout=60s"]);
    let url = format!("postgres://me@{address}/db?connect_timeout=3600");
    env.items([pair("a", 1)]).sink(Postgres::new(url, "table"));
    let job = env.start("cancel").unwrap();
    let _connection = server.accept().unwrap();
    job.cancel();
    eventually("it has ended", || job.has_ended());
    assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Cancelled));
}
