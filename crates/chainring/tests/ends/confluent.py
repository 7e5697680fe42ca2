"""Confluent's Avro serialisers, between JSON and hexadecimal messages, one a line."""

import datetime
import decimal
import json
import sys

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

direction, url, topic, *arguments = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
context = SerializationContext(topic, MessageField.VALUE)
by_topic = {"subject.name.strategy": lambda context, _: f"{context.topic}-value"}

if direction == "encode":
    schema, *records = arguments
    serializer = AvroSerializer(registry, schema, conf=by_topic)
    for record in map(json.loads, records):
        record["at"] = datetime.datetime.fromisoformat(record["at"])
        record["price"] = decimal.Decimal(record["price"])
        print(serializer(record, context).hex())
else:
    deserializer = AvroDeserializer(registry, conf=by_topic)
    for message in arguments:
        print(json.dumps(deserializer(bytes.fromhex(message), context), default=str))
