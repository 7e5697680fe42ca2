//! Access control: the tokens, the checks against cross-site requests, and the limit on a request's
//! body.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use subtle::ConstantTimeEq;
use tokio::time::timeout;

use super::refusal::Refusal;
use super::{TOKEN_ADVICE, is_loopback};

const MAX_BODY_BYTES: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// On every answer that does not set its own: it loads nothing from elsewhere, and no other site may embed it.
const SAFE_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// What a person sees who has closed the browser's prompt, or has typed a wrong token.
const TOKEN_PAGE: &str = "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
    <meta name=\"viewport\" content=\"width=device-width\"><title>chainring</title>\
    <h1>This job needs its token</h1><p>The token is missing or wrong. <a href=\"\">Try again</a>, \
    and give it as the password, with any user name.</p></html>";

/// What a client may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Controller,
    /// It changes nothing, and sees no records, keys or secrets.
    Reader,
}

pub(super) struct Guard {
    /// With none, every client on this machine is a controller.
    pub tokens: Vec<(Role, String)>,
    pub for_controllers: Router,
    pub for_readers: Router,
}

/// Answers every request but the probes, by the routes of its client's role.
pub(super) async fn protect(State(guard): State<Arc<Guard>>, request: Request) -> Response {
    let accept = request.headers().get(ACCEPT);
    let is_browsing = accept.is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    let mut response = match guard.admit(request).await {
        Ok((routes, request)) => {
            let Ok(response) = TowerToHyperService::new(routes.clone()).call(request).await;
            response
        }
        Err(refusal) => refusal.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        if is_browsing {
            response = (StatusCode::UNAUTHORIZED, Html(TOKEN_PAGE)).into_response();
        }
        // This makes a browser ask for the token, so it never has to stand in a URL.
        response
            .headers_mut()
            .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"chainring\""));
    }
    for (name, value) in SAFE_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    async fn admit(&self, request: Request) -> Result<(&Router, Request), Refusal> {
        let (head, body) = request.into_parts();
        if comes_from_another_site(&head) {
            return Err(Refusal::forbidden("requests made by another web site are refused"));
        }
        let role = match &self.tokens[..] {
            [] => check_host(&head).map(|()| Role::Controller)?,
            tokens => check_token(&head, tokens)?,
        };
        let routes = match role {
            Role::Controller => &self.for_controllers,
            Role::Reader if matches!(head.method, Method::GET | Method::HEAD) => &self.for_readers,
            Role::Reader => return Err(Refusal::forbidden("this token only reads")),
        };
        let body = timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES))
            .await
            .map_err(|_| {
                Refusal::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the request's body did not arrive in time",
                )
            })?
            .map_err(|_| {
                let message = format!(
                    "the request's body is broken off or longer than {MAX_BODY_BYTES} bytes"
                );
                Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
            })?;
        Ok((routes, Request::from_parts(head, Body::from(body))))
    }
}

fn header(head: &Parts, name: impl AsRef<str>) -> Option<&str> {
    head.headers.get(name.as_ref()).map(|value| value.to_str().unwrap_or_default())
}

/// Browsers say who makes a request, and a page cannot forge that. Other clients say nothing and pass.
fn comes_from_another_site(head: &Parts) -> bool {
    match header(head, "sec-fetch-site") {
        Some("same-origin" | "none") => false,
        // A link to the page, as from a dashboard, shows the other site nothing.
        Some(_) => {
            !(head.method == Method::GET && header(head, "sec-fetch-dest") == Some("document"))
        }
        None => header(head, ORIGIN).is_some_and(|origin| {
            origin
                .split_once("://")
                .is_none_or(|(_, authority)| Some(authority) != header(head, HOST))
        }),
    }
}

/// Guards against DNS rebinding: a site can point its own name at 127.0.0.1, but `Host` then has
/// that name.
fn check_host(head: &Parts) -> Result<(), Refusal> {
    let authority = header(head, HOST).and_then(|host| host.parse::<Authority>().ok());
    let host = authority.as_ref().map_or("", |it| it.host().trim_matches(['[', ']']));
    if host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback) {
        return Ok(());
    }
    Err(Refusal::forbidden(format!(
        "without a token the job answers only to localhost and loopback addresses; to use another name, {TOKEN_ADVICE}"
    )))
}

fn check_token(head: &Parts, tokens: &[(Role, String)]) -> Result<Role, Refusal> {
    let message = match header(head, AUTHORIZATION).and_then(offered_token) {
        Some(offered) => match tokens.iter().find(|it| offered.ct_eq(it.1.as_bytes()).into()) {
            Some((role, _)) => return Ok(*role),
            None => "the token is wrong",
        },
        None => {
            "this job needs its token, as `Authorization: Bearer TOKEN` or as the password of any user"
        }
    };
    Err(Refusal::new(StatusCode::UNAUTHORIZED, message))
}

fn offered_token(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, credentials) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let user_and_password = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            user_and_password.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}
