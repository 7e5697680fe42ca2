//! A prefix on the test server, for jobs in processes of their own.

#[allow(dead_code, reason = "the checkpoint crate's tests use the rest")]
#[path = "../../../../checkpoint/tests/checkpoint/s3/proxy.rs"]
pub mod proxy;
#[allow(dead_code, reason = "the checkpoint crate's tests use the rest")]
#[path = "../../../../checkpoint/tests/checkpoint/s3/server.rs"]
pub mod server;

use std::cell::{Ref, RefCell};
use std::process::Command;

use self::proxy::Proxy;
use self::server::Prefix;

pub struct Bucket {
    prefix: RefCell<Prefix>,
    pub proxy: Proxy,
}

impl Bucket {
    pub fn new() -> Self {
        Self { prefix: Prefix::new().into(), proxy: Proxy::start() }
    }

    pub fn prefix(&self) -> Ref<'_, Prefix> {
        self.prefix.borrow()
    }

    pub fn connect(&self, command: &mut Command) {
        server::connect(command, self.proxy.address);
    }

    pub fn expand(&self, word: &str) -> String {
        word.replace("S3/", &self.prefix().url(""))
    }

    pub fn newest_checkpoint(&self) -> u64 {
        let Some(head) = self.prefix().get("checkpoints/chainring-job.json") else { return 0 };
        let head: serde_json::Value = serde_json::from_slice(&head).unwrap();
        head["checkpoints"].as_array().unwrap().last().map_or(0, |id| id.as_u64().unwrap())
    }

    /// Moves on to another prefix, as a killed process's last request may still reach this one.
    pub fn clear(&self) {
        self.prefix.replace(Prefix::new());
    }
}
