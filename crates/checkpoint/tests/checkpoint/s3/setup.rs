//! Locations, variables and secrets. Only a mock answers here.

use chainring_checkpoint::*;

use super::proxy::{Fault, Proxy};
use super::server::{self, KEY_ID, SECRET_KEY};
use crate::support::assert_says;

#[test]
fn a_prefix_is_taken_as_it_is_written() {
    let parsed = |text| S3Url::parse(text).map(|url| url.map(|url| url.to_string()));
    for (text, expected) in [
        ("s3://bucket", "s3://bucket"),
        ("s3://bucket/", "s3://bucket"),
        ("S3A://bucket//a b/%20é@?#//", "s3://bucket/a b/%20é@?#"),
    ] {
        assert_eq!(parsed(text).unwrap().unwrap(), expected);
    }
    assert_eq!(parsed("backup/s3://bucket").unwrap(), None);
    assert_says(parsed("s3://bucket/a/../b").unwrap_err(), &["\"..\""]);
    for text in ["s3://", "s3:///a", "s3://me:hunter2@bucket/a", "s3://me:hunter2/x@bucket"] {
        let message = parsed(text).unwrap_err().to_string();
        assert!(
            message.contains("s3://BUCKET/PREFIX") && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn mistakes_in_the_variables_are_named_and_not_quoted() {
    for (name, value, phrase) in [
        ("AWS_SECRET_ACCESS_KEY", "", "but AWS_SECRET_ACCESS_KEY is not"),
        ("AWS_ACCESS_KEY_ID", " ", "but AWS_ACCESS_KEY_ID is not"),
        ("AWS_SESSION_TOKEN", "hunter2\nhunter2", "AWS_SESSION_TOKEN has a space"),
        ("AWS_ALLOW_HTTP", "false", "set AWS_ALLOW_HTTP=true"),
        ("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1:1", "AWS_ENDPOINT_URL has a login"),
        ("AWS_ENDPOINT_URL", "hunter2", "AWS_ENDPOINT_URL is not a URL"),
    ] {
        let mut variables = server::variables(([127, 0, 0, 1], 1).into());
        variables.retain(|(other, _)| other != name);
        variables.push((name.into(), value.into()));
        let message = S3::new(variables).err().unwrap().to_string();
        assert!(message.contains(phrase) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_refusal_says_why_and_repeats_no_secret() {
    let proxy = Proxy::start();
    proxy.inject(|request| {
        let message = format!("<Message>{KEY_ID} with {SECRET_KEY} is wrong</Message>");
        let echo = format!("<CanonicalRequest>{} role-token</CanonicalRequest>", request.0);
        Fault::Answer(
            403,
            format!("<Error><Code>SignatureDoesNotMatch</Code>{message}{echo}</Error>"),
        )
    });
    let token = ("AWS_SESSION_TOKEN".to_owned(), "session-token".to_owned());
    let s3 = S3::new(server::variables(proxy.address).into_iter().chain([token])).unwrap();
    let error = s3.open_storage(&S3Url::parse("s3://tests/a").unwrap().unwrap(), 1).err().unwrap();
    assert_says(
        &error,
        &["s3://tests/a/chainring-job.json", "403", "SignatureDoesNotMatch", "is wrong"],
    );
    assert_eq!(proxy.take_seen().len(), 1);
    for secret in [KEY_ID, SECRET_KEY, "session-token", "role-token"] {
        assert!(!format!("{error} {error:?}").contains(secret), "{error:?}");
    }
}
