//! The job's REST routes, as the soak uses them.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use chainring::Fallible;
use serde_json::{Value, json};
use ureq::Agent;

/// Settings that a start or a re-plan can give.
pub type Plan = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct Rest {
    pub address: SocketAddr,
    pub token: String,
    agent: Agent,
}

impl Rest {
    /// For a job that is yet to start, on a port that is free.
    pub fn new() -> Fallible<Self> {
        Ok(Self {
            address: TcpListener::bind("127.0.0.1:0")?.local_addr()?,
            token: format!("{:032x}", fastrand::u128(..)),
            agent: Agent::config_builder().proxy(None).http_status_as_error(false).build().into(),
        })
    }

    /// The status of `/healthz`, if the job answers.
    pub fn health(&self) -> Option<u16> {
        self.get("healthz").ok().map(|(status, _)| status)
    }

    pub fn picture(&self) -> Option<Value> {
        let without_history = format!("chainring/v1/picture?since={}", i64::MAX);
        let (_, body) = self.get(&without_history).ok().filter(|(status, _)| *status == 200)?;
        serde_json::from_str(&body).ok()
    }

    pub fn replan(&self, plan: &Plan) -> Fallible {
        self.post("replan", json!({ "settings": plan }))
    }

    pub fn drain(&self) -> Fallible {
        self.post("stop", json!({ "drain": true }))
    }

    fn get(&self, route: &str) -> Fallible<(u16, String)> {
        let request = self.agent.get(format!("http://{}/{route}", self.address));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        let mut answer =
            request.config().timeout_global(Some(Duration::from_secs(5))).build().call()?;
        Ok((answer.status().as_u16(), answer.body_mut().read_to_string()?))
    }

    fn post(&self, route: &str, body: Value) -> Fallible {
        let request = self.agent.post(format!("http://{}/chainring/v1/{route}", self.address));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        let mut answer = request.content_type("application/json").send(body.to_string())?;
        match answer.status().is_success() {
            true => Ok(()),
            false => Err(answer.body_mut().read_to_string()?.into()),
        }
    }
}
