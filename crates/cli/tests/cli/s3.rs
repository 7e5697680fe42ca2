//! `state` on S3.

#[allow(dead_code, reason = "the checkpoint crate's tests use the rest")]
#[path = "../../../checkpoint/tests/checkpoint/s3/server.rs"]
pub mod server;

use crate::run::{command, succeeds};
use crate::state::{SAVEPOINT, saved};

#[test]
#[ignore = "needs MinIO"]
fn state_prints_a_savepoint_as_it_does_on_disk() {
    let (prefix, (_dir, path)) = (server::Prefix::new(), saved(SAVEPOINT));
    prefix.put("saved/snapshot.chainring", SAVEPOINT);
    for operator in [&[][..], &["revenue"]] {
        let mut command = command(&[&["state", &prefix.url("saved/")], operator].concat());
        server::connect(&mut command, server::address());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(output.stdout, succeeds(&[&["state", &path], operator].concat()).as_bytes());
    }
}
