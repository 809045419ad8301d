"""Plays the scenario with kafka-python. Its admin client changed in release 3; the rest did not."""

from abc import abstractmethod
from itertools import islice

import kafka
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import TopicAlreadyExistsError

from scenario import Scenario, say

TOPIC_SOURCE = 1
ELECTION_NOT_NEEDED = 84


class KafkaPython(Scenario):
    def __init__(self) -> None:
        super().__init__()
        self.admin = KafkaAdminClient(bootstrap_servers=self.address)
        self.first = TopicPartition(self.name, 0)

    @abstractmethod
    def describe_group(self) -> None: ...

    def create(self, topics: object, partitions: object) -> None:
        say("brokers", len(self.admin.describe_cluster()["brokers"]))
        self.admin.create_topics(topics)
        try:
            self.admin.create_topics(topics)
        except TopicAlreadyExistsError:
            say("exists", True)
        self.admin.create_partitions({self.name: partitions})
        self.admin.alter_configs([ConfigResource("TOPIC", self.name, {"retention.ms": "172800000"})])

    def produce(self, numbers: range) -> None:
        producer = KafkaProducer(bootstrap_servers=self.address, acks="all", compression_type="gzip")
        acks = [
            producer.send(
                self.name,
                key=b"k%d" % i,
                value=b"v%d" % i,
                partition=i % 3,
                timestamp_ms=self.start + i,
                headers=[("n", b"%d" % i)],
            )
            for i in numbers
        ]
        for ack in acks:
            say(f"acked {ack.get().partition}", ack.get().offset)
        producer.close()

    def consumer(self) -> KafkaConsumer:
        return KafkaConsumer(
            bootstrap_servers=self.address, group_id=self.name, auto_offset_reset="earliest", enable_auto_commit=False
        )

    def read(self, consumer: KafkaConsumer, step: str, count: int) -> None:
        for r in islice(consumer, count):
            header, age = dict(r.headers)["n"].decode(), r.timestamp - self.start
            say(f"{step} {r.partition}", f"{r.offset} {r.key.decode()} {r.value.decode()} +{age} n={header}")

    def consume(self, step: str, count: int, *, commit: bool) -> None:
        consumer = self.consumer()
        consumer.subscribe([self.name])
        self.read(consumer, step, count)
        if commit:
            consumer.commit()
            self.describe_group()
        consumer.close()

    def seek_by_time(self, timestamp: int) -> None:
        consumer = self.consumer()
        consumer.assign([self.first])
        consumer.seek(self.first, consumer.offsets_for_times({self.first: timestamp})[self.first].offset)
        self.read(consumer, "at time", 1)
        say("end", consumer.end_offsets([self.first])[self.first])
        say("partitions", len(self.admin.describe_topics([self.name])[0]["partitions"]))
        consumer.close()


class Release2(KafkaPython):
    def create_topic(self) -> None:
        topic = kafka.admin.NewTopic(self.name, 2, 1, topic_configs={"retention.ms": "86400000"})
        self.create([topic], kafka.admin.NewPartitions(3))

    def describe_group(self) -> None:
        (group,) = self.admin.describe_consumer_groups([self.name])
        say("group", f"{group.state} {len(group.members)}")
        say("group listed", (self.name, "consumer") in self.admin.list_consumer_groups())
        for partition, offset in self.admin.list_consumer_group_offsets(self.name).items():
            say(f"committed {partition.partition}", offset.offset)

    def administer(self) -> None:
        (response,) = self.admin.describe_configs([ConfigResource("TOPIC", self.name)])
        for name, value, _read_only, source, *_ in response.resources[0][-1]:
            if source == TOPIC_SOURCE:
                say("config", f"{name}={value}")
        self.admin.delete_consumer_groups([self.name])
        self.admin.delete_topics([self.name])


class Release3(KafkaPython):
    def create_topic(self) -> None:
        self.create({self.name: {"num_partitions": 2, "configs": {"retention.ms": "86400000"}}}, 3)

    def describe_group(self) -> None:
        group = self.admin.describe_groups([self.name])[self.name]
        say("group", f"{group['group_state']} {len(group['members'])}")
        say("group listed", any(g["group_id"] == self.name for g in self.admin.list_groups()))
        self.print_offsets("committed")

    def print_offsets(self, step: str) -> None:
        for partition, offset in self.admin.list_group_offsets(self.name)[self.name].items():
            say(f"{step} {partition.partition}", offset.offset)

    def administer(self) -> None:
        admin = self.admin
        for name, entry in admin.describe_configs([ConfigResource("TOPIC", self.name)])["topic"][self.name].items():
            if entry["config_source"] == "DYNAMIC_TOPIC_CONFIG":
                say("config", f"{name}={entry['value']}")
        say("trimmed", admin.delete_records({self.first: 10})[self.first]["low_watermark"])
        (broker,) = admin.describe_log_dirs([self.name])
        say("log dir partitions", len(broker["log_dirs"][0]["topics"][0]["partitions"]))
        election = admin.elect_leaders(0, {self.name: [0]}).replica_election_results[0].partition_result[0]
        say("election needed", election.error_code != ELECTION_NOT_NEEDED)
        say("reassignments", len(admin.list_partition_reassignments()))
        admin.alter_group_offsets(self.name, {self.first: OffsetAndMetadata(20, "", -1)})
        self.print_offsets("reset")
        admin.delete_group_offsets(self.name, [self.first])
        self.print_offsets("kept")
        admin.delete_groups([self.name])
        admin.delete_topics([self.name])


if __name__ == "__main__":
    (Release2() if kafka.__version__.startswith("2.") else Release3()).play()
