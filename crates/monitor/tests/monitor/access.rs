//! The token that only reads, the probes, and HTTPS.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use chainring_monitor::facts::{Activity, CheckpointStatus, End, Exception, JobState};
use chainring_monitor::{Options, Sample, Server, TlsFiles, serve};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::fake::{FakeJob, sample_at};
use crate::http::{served, served_from};

const READER: (&str, &str) = ("authorization", "Bearer look");
const CONTROLLER: (&str, &str) = ("authorization", "Bearer steer");

fn with_tokens() -> Options {
    let (token, read_token) = (Some("steer".into()), Some("look".into()));
    Options { token, read_token, tap: true, ..Options::default() }
}

/// Every place that can quote a user's data says `merchant-17`, as its hot key does.
fn indiscreet() -> Sample {
    let (mut sample, secret) = (sample_at(10), || "merchant-17".to_owned());
    sample.job.restarts = 3;
    sample.job.end = Some(End { outcome: "failed".into(), error: Some(secret()), savepoint: None });
    let exception =
        Exception { time_ms: sample.time_ms, message: secret(), ..Exception::default() };
    sample.exceptions = vec![exception; 3];
    sample.settings[0].value = secret();
    let checkpoint = &mut sample.checkpoints.recent[0];
    (checkpoint.status, checkpoint.cause) = (CheckpointStatus::Failed, Some(secret()));
    let plan = Arc::make_mut(sample.plan.as_mut().unwrap());
    plan.operators[1].sql = Some(secret());
    let reason = plan.edges.iter_mut().find_map(|edge| edge.reasons.first_mut()).unwrap();
    (reason.causes[0].what, reason.fix) = (secret(), Some(format!("remove {}", secret())));
    sample
}

#[test]
fn a_reader_sees_the_figures_and_no_data() {
    let it = served_from(indiscreet(), with_tokens());
    for path in [
        "/chainring/v1/picture",
        "/chainring/v1/plan",
        "/jobs/JOB/exceptions",
        "/v1/jobs/JOB/checkpoints",
        "/jobs/JOB/checkpoints/details/4",
    ] {
        let [full, read] = [CONTROLLER, READER].map(|who| it.client.send("GET", path, &[who], ""));
        assert!(full.body().contains("merchant-17"), "{path} has nothing to hide");
        assert_eq!(read.status(), 200, "{path}");
        assert!(!read.body().contains("merchant-17"), "{path}: {}", read.body());
    }
    let [full, read] =
        [CONTROLLER, READER].map(|who| it.client.send("GET", "/metrics", &[who], ""));
    assert!(read.body().contains("numRecordsIn") && !full.body().contains("merchant-17"));
}

#[test]
fn a_reader_changes_nothing() {
    let it = served(with_tokens());
    let headers = [READER, ("content-type", "application/json")];
    let own = ["tap", "replan", "savepoint", "stop", "checkpoint", "cancel"];
    let own = own.map(|route| ("POST", format!("/chainring/v1/{route}")));
    let flinks =
        ["stop", "savepoints", "checkpoints"].map(|it| ("POST", format!("/jobs/JOB/{it}")));
    for (method, path) in own.into_iter().chain(flinks).chain([("PATCH", "/jobs/JOB".into())]) {
        assert_eq!(it.client.send(method, &path, &headers, "{}").status(), 403, "{path}");
    }
    assert_eq!(it.job.calls(), [""; 0]);
}

#[test]
fn a_token_that_only_reads_leaves_no_way_in_without_it() {
    let it = served(Options { token: None, ..with_tokens() });
    assert_eq!(it.client.send("GET", "/metrics", &[], "").status(), 401);
    let page = it.client.send("GET", "/", &[("accept", "text/html,*/*")], "");
    assert!(page.status() == 401 && page.body().contains("<h1>This job needs its token"));

    let same = Options { token: Some("look".into()), ..with_tokens() };
    let refusal = serve(FakeJob::new(sample_at(1)), same).err().unwrap();
    assert!(refusal.to_string().contains("must differ"));
}

#[test]
fn probes_need_no_token_and_tell_alive_from_ready() {
    use JobState::{Failed, Initializing, Restarting, Running};
    for (state, activity, stall, expected) in [
        (Running, None, None, "200 ok, 200 ok"),
        (Initializing, None, None, "200 ok, 503 starting"),
        (Initializing, Some(Activity::StandingBy), None, "200 ok, 503 standing by"),
        (Restarting, None, None, "200 ok, 503 restarting"),
        (Running, Some(Activity::Stopping), None, "200 ok, 503 stopping"),
        (Running, None, Some("`score` has hung".to_owned()), "503 stalled, 503 stalled"),
        (Failed, None, None, "503 failed, 503 failed"),
    ] {
        let mut sample = sample_at(10);
        (sample.job.state, sample.job.activity, sample.job.stall) = (state, activity, stall);
        let it = served_from(sample, with_tokens());
        let answers = ["/healthz", "/readyz"].map(|path| {
            let answer = it.client.send("GET", path, &[("host", "10.1.2.3")], "");
            format!("{} {}", answer.status().as_u16(), answer.body().trim())
        });
        assert_eq!(answers.join(", "), expected);
    }
}

fn write_new_certificate(files: &TlsFiles) -> CertificateDer<'static> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let as_notepad_saves = format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n"));
    fs::write(&files.certificate, as_notepad_saves).unwrap();
    fs::write(&files.key, made.signing_key.serialize_pem()).unwrap();
    made.cert.der().clone()
}

fn probe_trusting(server: &Server, certificate: &CertificateDer<'static>) -> io::Result<String> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    #[allow(deprecated, reason = "the server has the same provider")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(session, TcpStream::connect(server.address())?);
    stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
    let mut status = [0; 12];
    stream.read_exact(&mut status)?;
    Ok(String::from_utf8_lossy(&status).into_owned())
}

#[test]
fn https_serves_a_renewed_certificate_and_names_a_wrong_file() {
    let dir = tempfile::tempdir().unwrap();
    let files =
        TlsFiles { certificate: dir.path().join("tls.crt"), key: dir.path().join("tls.key") };
    let options =
        |tls| Options { address: "127.0.0.1:0".into(), tls: Some(tls), ..Options::default() };
    let first = write_new_certificate(&files);
    let first_key = fs::read(&files.key).unwrap();
    let it = served(options(files.clone()));
    assert!(it.server.url().starts_with("https://"));
    assert_eq!(probe_trusting(&it.server, &first).unwrap(), "HTTP/1.0 200");

    let second = write_new_certificate(&files);
    assert!(
        probe_trusting(&it.server, &second).is_ok() && probe_trusting(&it.server, &first).is_err()
    );
    fs::write(&files.key, first_key).unwrap();
    assert!(probe_trusting(&it.server, &second).is_ok(), "half of a renewal changes nothing");

    let refusal = |tls| serve(FakeJob::new(sample_at(1)), options(tls)).err().unwrap().to_string();
    assert!(refusal(files.clone()).contains("does not go with"));
    let swapped = TlsFiles { certificate: files.key, key: files.certificate };
    assert!(refusal(swapped).contains("tls.key\" holds no unencrypted certificate"));
}
