//! A topic of a test's own, seen through the bare client.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use chainring::io::{Kafka, KafkaSource};
use chainring_connectors::rdkafka::admin::{
    AdminClient, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use chainring_connectors::rdkafka::client::DefaultClientContext;
use chainring_connectors::rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use chainring_connectors::rdkafka::error::KafkaError;
use chainring_connectors::rdkafka::message::OwnedMessage;
use chainring_connectors::rdkafka::mocking::MockCluster;
use chainring_connectors::rdkafka::producer::{
    BaseProducer, BaseRecord, DefaultProducerContext, Producer,
};
use chainring_connectors::rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde::de::DeserializeOwned;

use crate::support::eventually;
use crate::{unique, variable};

pub const PATIENCE: Duration = Duration::from_secs(100);

pub type Mock = MockCluster<'static, DefaultProducerContext>;

pub struct Topic {
    pub brokers: String,
    pub name: String,
    partitions: i32,
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        Self::named(unique("topic"), partitions)
    }

    /// For records with small timestamps, which retention would take for decades old.
    pub fn keeping_all(partitions: i32) -> Self {
        Self::with_settings(unique("topic"), partitions, &[("retention.ms", "-1")])
    }

    pub fn named(name: String, partitions: i32) -> Self {
        Self::with_settings(name, partitions, &[])
    }

    pub fn with_settings(name: String, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let topic = Self { brokers: variable("CHAINRING_KAFKA"), name, partitions };
        let mut new = NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(1));
        new.config.extend(settings);
        finish(topic.admin().create_topics([&new], &Default::default()))
            .unwrap()
            .remove(0)
            .unwrap();
        topic.await_leaders();
        topic
    }

    /// One partition, on a broker inside this process whose answers a test can spoil.
    pub fn mocked() -> (Mock, Self) {
        let cluster = MockCluster::new(1).unwrap();
        let topic = Self::on(&cluster, "mocked", 1);
        (cluster, topic)
    }

    pub fn on(cluster: &Mock, name: &str, partitions: i32) -> Self {
        cluster.create_topic(name, partitions, 1).unwrap();
        Self { brokers: cluster.bootstrap_servers(), name: name.into(), partitions }
    }

    pub fn kafka(&self) -> Kafka {
        Kafka::new(&self.brokers)
    }

    pub fn numbers(&self) -> KafkaSource<u32> {
        self.kafka().source([&self.name]).json().discover_every(Duration::from_millis(200))
    }

    pub fn add_partition(&mut self) {
        self.partitions += 1;
        let more = NewPartitions::new(&self.name, self.partitions as usize);
        finish(self.admin().create_partitions([&more], &Default::default()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_leaders();
    }

    pub fn delete(&self) {
        let deleted = finish(self.admin().delete_topics(&[&self.name], &Default::default()));
        deleted.unwrap().remove(0).unwrap();
    }

    pub fn set(&self, setting: &str, value: &str) {
        let change = AlterConfig::new(ResourceSpecifier::Topic(&self.name)).set(setting, value);
        finish(self.admin().alter_configs([&change], &Default::default()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    /// Does what retention does to the records of partition 0 before `offset`.
    pub fn delete_before(&self, offset: i64) {
        let deleted =
            finish(self.admin().delete_records(&self.first_at(offset), &Default::default()));
        deleted.unwrap().elements()[0].error().unwrap();
    }

    pub fn producer(&self, properties: &[(&str, &str)]) -> BaseProducer {
        self.config(properties).set("enable.idempotence", "true").create().unwrap()
    }

    pub fn fill(&self, partition: i32, values: impl IntoIterator<Item: ToString>) {
        self.send(&self.producer(&[]), partition, values);
    }

    pub fn send(
        &self,
        producer: &BaseProducer,
        partition: i32,
        values: impl IntoIterator<Item: ToString>,
    ) {
        for value in values.into_iter().map(|value| value.to_string()) {
            let record = BaseRecord::<(), _>::to(&self.name).partition(partition).payload(&value);
            producer.send(record).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Writes a record to partition 0 of a mock cluster, with a header that the client would not send.
    pub fn send_with_header_name(&self, value: &[u8], name: &[u8]) {
        let short = |bytes: &[u8]| [&[2 * bytes.len() as u8], bytes].concat();
        let long = |bytes: &[u8]| [&(bytes.len() as i32).to_be_bytes(), bytes].concat();
        let (one, topic) = (1i32.to_be_bytes(), self.name.as_bytes());
        // No key, and one header with no value.
        let record = short(&[&[0, 0, 0, 1][..], &short(value), &[2], &short(name), &[1]].concat());
        // Version 2 with no producer id. The mock reads no checksum.
        let batch = [&[0, 0, 0, 0, 2][..], &[0; 26], &[0xff; 14], &one, &record].concat();
        let batch = long(&[&[0; 8][..], &long(&batch)].concat());
        // Produce in version 3, with acks=1.
        let head = [0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 1, 0, 0, 0xff, 0xff];
        let request = [&head[..], &one, &[0, topic.len() as u8], topic, &one, &[0; 4], &batch];
        let mut broker = TcpStream::connect(&self.brokers).unwrap();
        broker.write_all(&long(&request.concat())).unwrap();
        broker.read_exact(&mut [0; 4]).unwrap();
    }

    /// Writes in a transaction, and leaves that open.
    pub fn begin(&self, partition: i32, values: impl IntoIterator<Item: ToString>) -> BaseProducer {
        let producer = self.producer(&[("transactional.id", &unique("transaction"))]);
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        self.send(&producer, partition, values);
        producer
    }

    /// All that is committed, from the start.
    pub fn messages(&self) -> Vec<OwnedMessage> {
        let consumer = self.consumer("reader");
        let mut all = TopicPartitionList::new();
        all.add_partition_range(&self.name, 0, self.partitions - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        let (mut messages, mut ended) = (Vec::new(), std::collections::BTreeSet::new());
        while ended.len() < self.partitions as usize {
            match consumer.poll(PATIENCE).expect("the broker answers") {
                Ok(message) => messages.push(message.detach()),
                Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                Err(error) => panic!("{error}"),
            }
        }
        messages
    }

    pub fn values<T: DeserializeOwned>(&self) -> Vec<T> {
        let parse = |it: &OwnedMessage| serde_json::from_slice(it.payload().unwrap()).unwrap();
        self.messages().iter().map(parse).collect()
    }

    /// A group's offset in partition 0.
    pub fn committed(&self, group: &str) -> Option<i64> {
        let list = self.consumer(group).committed_offsets(self.first_at(0), PATIENCE).unwrap();
        list.elements()[0].offset().to_raw().filter(|offset| *offset >= 0)
    }

    pub fn commit(&self, group: &str, offset: i64) {
        self.consumer(group).commit(&self.first_at(offset), CommitMode::Sync).unwrap();
    }

    /// Leaves a mark as the sink does.
    pub fn commit_with_metadata(&self, group: &str, offset: i64, metadata: &str) {
        let list = self.first_at(offset);
        list.elements()[0].set_metadata(metadata);
        self.consumer(group).commit(&list, CommitMode::Sync).unwrap();
    }

    fn first_at(&self, offset: i64) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, 0, Offset::Offset(offset)).unwrap();
        list
    }

    fn await_leaders(&self) {
        let (admin, last) = (self.admin(), self.partitions - 1);
        let is_served = || admin.inner().fetch_watermarks(&self.name, last, PATIENCE).is_ok();
        eventually("the partitions are served", is_served);
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let properties = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "10"),
            // In one fetch, as the test broker misreports aborts to one that starts behind them.
            ("max.partition.fetch.bytes", "50000000"),
        ];
        self.config(&properties).create().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config(&[]).create().unwrap()
    }

    fn config(&self, properties: &[(&str, &str)]) -> ClientConfig {
        let all = [("bootstrap.servers", &*self.brokers)].into_iter().chain(properties.to_vec());
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

fn finish<R>(future: impl Future<Output = R>) -> R {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => return answer,
            Poll::Pending => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}
