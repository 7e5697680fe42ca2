//! What the features `kafka` and `postgres` add.

use std::fmt::Debug;
use std::time::Duration;

use chainring::io::{DateOrder, EpochUnit, Postgres, Rate};
use chainring::io::{Kafka, KafkaMessage, KafkaRecord, KafkaSink, KafkaSource, KafkaStart};
use chainring::sink::Sink;
use chainring::source::Source;
use chainring::{Data, Fallible};

use super::{Shared, Value, any, have, is};

fn kafka<T: Data>(text: impl Into<String> + Copy, value: impl ToString, rate: impl Into<Rate>) {
    have!([Shared]: Kafka);
    let kafka: Kafka = Kafka::new(text).set(text, value);
    is::<[KafkaSource<KafkaRecord>; 2]>([kafka.source([text]), kafka.source_matching(text)]);

    let it = any::<KafkaSource>;
    have!(<T> [Source<Record = T>]: KafkaSource<T>);
    is::<[KafkaSource<T>; 2]>([it().json::<T>(), it().select([text])]);
    is::<KafkaSource<T>>(it().decode(|_: &KafkaMessage| any::<Fallible<Option<T>>>()));
    let source = any::<KafkaSource<T>>().start(any::<KafkaStart>()).bounded().group(text);
    let source = source.discover_every(any::<Duration>()).rate(rate);
    is::<KafkaSource<T>>(source.date_order(any::<DateOrder>()).epoch_unit(any::<EpochUnit>()));
    is::<KafkaSource<T>>(any::<KafkaSource<T>>().drop_topic(text).time_zone("UTC"));

    use KafkaStart::{Committed, Earliest, Latest, Time};
    have!([Value + Copy + Default]: KafkaStart);
    is::<[KafkaStart; 4]>([Earliest, Latest, Committed, Time(0i64)]);

    have!(<T> [Sink<T>]: KafkaSink<T>);
    let sink = kafka.sink::<T>(text).key(|_: &T| "key").at_least_once().max_held(1usize);
    is::<KafkaSink<T>>(
        sink.transactional_prefix(text).encode(|_: T| any::<Fallible<KafkaRecord>>()),
    );
}

fn records(message: &KafkaMessage, bytes: impl Into<Vec<u8>> + Copy) {
    have!([Debug]: KafkaMessage);
    is::<(&str, i32, i64)>((message.topic(), message.partition(), message.offset()));
    is::<Option<i64>>(message.timestamp());
    is::<[Option<&[u8]>; 2]>([message.key(), message.value()]);
    is::<Vec<(&str, Option<&[u8]>)>>(message.headers().collect());
    is::<KafkaRecord>(message.to_record());

    have!([Data + Value + Default]: KafkaRecord);
    let record = KafkaRecord::new(bytes).with_key(bytes).with_timestamp(0i64);
    let record: KafkaRecord = record.with_header("name", bytes);
    is::<Vec<(&str, Option<&[u8]>)>>(record.headers().collect());
    is::<([Option<Vec<u8>>; 2], Option<i64>)>(([record.key, record.value], record.timestamp));
}

fn postgres<T: Data>(text: impl Into<String> + Copy, long: Duration) {
    have!(<T> [Shared + Sink<T>]: Postgres);
    let sink = Postgres::new(text, text).upsert([text]).at_least_once();
    is::<Postgres>(sink.clone().set_aside(text));
    is::<Postgres>(sink.max_held(1usize).retry_for(long));
}

fn changes<T: Data, K: Data>() {
    use chainring::io::{Change, DebeziumColumns, PostgresChanges};
    is::<KafkaSource<Change<T>>>(any::<KafkaSource>().debezium::<T>());
    is::<KafkaSource<Change<T, K>>>(
        any::<KafkaSource>().debezium_with::<T, K>(any::<DebeziumColumns>()),
    );
    is::<KafkaSink<Change<T>>>(any::<KafkaSink<T>>().changes());
    is::<KafkaSink<Change<T, K>>>(any::<KafkaSink<T>>().changes_by(|_: &K| "key"));
    have!(<T, K> [Shared + Sink<Change<T, K>>]: PostgresChanges);
    is::<PostgresChanges>(any::<Postgres>().changes());
}

fn tokens(text: impl Into<String> + Copy) {
    use chainring::io::OAuthToken;
    have!([Shared]: OAuthToken);
    is::<OAuthToken>(
        OAuthToken::new(text, any::<std::time::SystemTime>()).with_extension(text, text),
    );
    is::<Kafka>(any::<Kafka>().oauth_bearer(any::<Fallible<OAuthToken>>));
}

#[cfg(feature = "avro")]
fn registry<T: Data>(text: impl Into<String> + Copy) {
    use chainring::io::{ConfluentAvro, SchemaRegistry};
    have!([Shared]: SchemaRegistry, ConfluentAvro);
    let registry: SchemaRegistry = SchemaRegistry::new(text).login("user", "password");
    let format = ConfluentAvro::new(&registry).schema(text).subject(text).decimal(text, 9u8, 2u8);
    is::<Fallible<T>>(format.decode::<T>(&[]));
    is::<KafkaSource<T>>(any::<KafkaSource>().avro::<T>(&registry));
    is::<KafkaSink<T>>(any::<KafkaSink<T>>().avro(format.time_unit(text, any::<EpochUnit>())));
}
