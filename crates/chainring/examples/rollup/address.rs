//! The addresses of topics and tables. No message quotes one, as it may hold a password.

use std::path::Path;

use percent_encoding::percent_decode_str;

/// `kafka://HOST:PORT/TOPIC`, with the client's properties as its parameters.
#[cfg(feature = "kafka")]
pub fn kafka(address: &Path) -> Result<(chainring::io::Kafka, String), String> {
    const FORM: &str = "a topic's address is kafka://HOST:PORT/TOPIC[?PROPERTY=VALUE&...]";
    let address = address.to_string_lossy();
    let (place, mut parameters) = split(&address);
    let place = place.trim_start_matches("kafka://").trim_end_matches('/');
    let (brokers, topic) = place.split_once('/').filter(|_| !place.contains('@')).ok_or(FORM)?;
    let kafka = chainring::io::Kafka::new(brokers).set("group.id", "rollup");
    let kafka = parameters.try_fold(kafka, |kafka, parameter| {
        parameter.split_once('=').map(|(name, value)| kafka.set(name, decoded(value)))
    });
    Ok((kafka.ok_or(FORM)?, topic.to_owned()))
}

/// PostgreSQL's own URL, with parameters for the table and for one that takes refused rows.
#[cfg(feature = "postgres")]
pub fn postgres(address: &Path) -> Result<chainring::io::Postgres, String> {
    const FORM: &str = "a table's address is postgres://USER@HOST/DB?table=NAME[&set_aside=NAME]";
    let address = address.to_string_lossy();
    let (database, parameters) = split(&address);
    let (mut tables, mut aside, mut others) = (Vec::new(), None, Vec::new());
    for parameter in parameters {
        match parameter.split_once('=') {
            Some(("table", name)) => tables.push(decoded(name)),
            Some(("set_aside", name)) => aside = Some(decoded(name)),
            _ => others.push(parameter),
        }
    }
    let [table] = &tables[..] else { return Err(FORM.into()) };
    let sink = chainring::io::Postgres::new(format!("{database}?{}", others.join("&")), table);
    Ok(aside.into_iter().fold(sink, chainring::io::Postgres::set_aside))
}

fn split(address: &str) -> (&str, impl Iterator<Item = &str>) {
    let (place, query) = address.split_once('?').unwrap_or((address, ""));
    (place, query.split('&').filter(|parameter| !parameter.is_empty()))
}

fn decoded(value: &str) -> String {
    percent_decode_str(value).decode_utf8_lossy().into_owned()
}
