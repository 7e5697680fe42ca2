//! Writes the input to a run's topics, and deletes what the job no longer needs.

use std::time::Duration;

use chainring::Fallible;
use chainring_connectors::rdkafka::admin::{AdminClient, NewTopic, TopicReplication};
use chainring_connectors::rdkafka::client::DefaultClientContext;
use chainring_connectors::rdkafka::consumer::{BaseConsumer, Consumer};
use chainring_connectors::rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use chainring_connectors::rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::runtime::{Builder, Runtime};

use crate::input::Input;
use crate::servers;

/// Tick `t` goes to partition `t % PARTITIONS` of each topic.
const PARTITIONS: u64 = 3;
/// How many records stay before a committed offset. A restore checks the last that it has read.
const KEPT: i64 = 100;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Feed {
    input: Input,
    topics: [String; 2],
    producer: BaseProducer,
    group: BaseConsumer,
    admin: AdminClient<DefaultClientContext>,
    runtime: Runtime,
}

impl Feed {
    pub fn connect(run: &str, input: Input) -> Fallible<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", servers::broker()?).set("log_level", "0");
        Ok(Self {
            input,
            topics: servers::topics(run),
            producer: config.clone().set("enable.idempotence", "true").create()?,
            group: config.clone().set("group.id", run).create()?,
            admin: config.create()?,
            runtime: Builder::new_current_thread().build()?,
        })
    }

    pub fn create_topics(&self) -> Fallible {
        for topic in &self.topics {
            let topic = NewTopic::new(topic, PARTITIONS as i32, TopicReplication::Fixed(1));
            let creation = self.admin.create_topics([&topic], &Default::default());
            self.runtime.block_on(creation)?.remove(0).map_err(|(_, code)| code)?;
        }
        Ok(())
    }

    /// Returns when the broker has them, so that no outage finds a record on its way.
    pub fn send(&self, ticks: impl Iterator<Item = u64>) -> Fallible {
        for tick in ticks {
            let order = serde_json::to_vec(&self.input.order(tick))?;
            let payment = serde_json::to_vec(&self.input.payment(tick))?;
            for (topic, value) in self.topics.iter().zip([order, payment]) {
                let record = BaseRecord::<(), _>::to(topic).partition((tick % PARTITIONS) as i32);
                self.producer.send(record.payload(&value)).map_err(|(error, _)| error)?;
            }
        }
        Ok(self.producer.flush(PATIENCE)?)
    }

    /// Deletes the records that a checkpoint covers, and gives the first tick that none does.
    ///
    /// The test broker keeps all in memory, and answers a fetch with all that follows its offset.
    pub fn trim(&self) -> Fallible<u64> {
        let mut all = TopicPartitionList::new();
        for topic in &self.topics {
            all.add_partition_range(topic, 0, PARTITIONS as i32 - 1);
        }
        let (mut first_uncovered, mut cuts) = (u64::MAX, TopicPartitionList::new());
        for committed in self.group.committed_offsets(all, PATIENCE)?.elements() {
            let (topic, partition) = (committed.topic(), committed.partition());
            let offset = committed.offset().to_raw().unwrap_or(0).max(0);
            first_uncovered = first_uncovered.min(offset as u64 * PARTITIONS + partition as u64);
            cuts.add_partition_offset(topic, partition, Offset::Offset((offset - KEPT).max(0)))?;
        }
        self.runtime.block_on(self.admin.delete_records(&cuts, &Default::default()))?;
        Ok(first_uncovered)
    }

    /// Tells a broker that has lost or repeated records from a job that has.
    pub fn check_length(&self, ticks: u64) -> Fallible {
        for topic in &self.topics {
            let mut records = 0;
            for partition in 0..PARTITIONS as i32 {
                records += self.group.fetch_watermarks(topic, partition, PATIENCE)?.1 as u64;
            }
            if records != ticks {
                return Err(
                    format!("the broker has {records} of {ticks} records in {topic}").into()
                );
            }
        }
        Ok(())
    }
}
