//! Access control: the token, the checks against cross-site requests, and the limit on a request's
//! body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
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

pub(super) struct Guard {
    token: Option<String>,
}

/// Wraps every route, and the fallbacks too.
pub(super) async fn protect(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.admit(request).await {
        Ok(request) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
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
    pub fn new(token: Option<String>) -> Self {
        Self { token }
    }

    async fn admit(&self, request: Request) -> Result<Request, Refusal> {
        let (head, body) = request.into_parts();
        if comes_from_another_site(&head) {
            return Err(Refusal::forbidden("requests made by another web site are refused"));
        }
        match &self.token {
            Some(token) => check_token(&head, token)?,
            None => check_host(&head)?,
        }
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
        Ok(Request::from_parts(head, Body::from(body)))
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

fn check_token(head: &Parts, token: &str) -> Result<(), Refusal> {
    let message = match header(head, AUTHORIZATION).and_then(offered_token) {
        Some(offered) if offered.ct_eq(token.as_bytes()).into() => return Ok(()),
        Some(_) => "the token is wrong",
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
