"""Plays the scenario with confluent-kafka, which wraps a current librdkafka."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    ElectionType,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from scenario import Scenario, say

K = TypeVar("K")
T = TypeVar("T")


def only(futures: Mapping[K, Future[T]]) -> T:
    (future,) = futures.values()
    return future.result()


def print_ack(error: KafkaError | None, message: Message) -> None:
    say(f"acked {message.partition()}", error or message.offset())


class Confluent(Scenario):
    def __init__(self) -> None:
        super().__init__()
        self.config: dict[str, Any] = {"bootstrap.servers": self.address}
        self.admin = AdminClient(self.config)

    def create_topic(self) -> None:
        say("brokers", len(self.admin.describe_cluster().result().nodes))
        topic = NewTopic(self.name, 2, 1, config={"retention.ms": "86400000"})
        only(self.admin.create_topics([topic]))
        try:
            only(self.admin.create_topics([topic]))
        except KafkaException as e:
            say("exists", e.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS)
        only(self.admin.create_partitions([NewPartitions(self.name, 3)]))
        change = ConfigEntry("retention.ms", "172800000", incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, self.name, incremental_configs=[change])
        only(self.admin.incremental_alter_configs([resource]))

    def produce(self, numbers: range) -> None:
        producer = Producer(self.config | {"enable.idempotence": True, "compression.type": "zstd"})
        for i in numbers:
            producer.produce(
                self.name,
                key=f"k{i}",
                value=f"v{i}",
                partition=i % 3,
                timestamp=self.start + i,
                headers={"n": str(i)},
                on_delivery=print_ack,
            )
        producer.flush()

    def consumer(self) -> Consumer:
        return Consumer(
            self.config | {"group.id": self.name, "auto.offset.reset": "earliest", "enable.auto.commit": False}
        )

    def read(self, consumer: Consumer, step: str, count: int) -> None:
        for m in consumer.consume(count):
            if m.error():
                raise KafkaException(m.error())
            key, value = (m.key() or b"").decode(), (m.value() or b"").decode()
            header = dict(m.headers() or [])["n"]
            assert isinstance(header, bytes)
            age = m.timestamp()[1] - self.start
            say(f"{step} {m.partition()}", f"{m.offset()} {key} {value} +{age} n={header.decode()}")

    def consume(self, step: str, count: int, *, commit: bool) -> None:
        consumer = self.consumer()
        consumer.subscribe([self.name])
        self.read(consumer, step, count)
        if commit:
            consumer.commit(asynchronous=False)
            group = only(self.admin.describe_consumer_groups([self.name]))
            say("group", f"{group.state.name} {len(group.members)}")
            say("group listed", any(g.group_id == self.name for g in self.admin.list_consumer_groups().result().valid))
            self.print_offsets("committed")
        consumer.close()

    def print_offsets(self, step: str) -> None:
        offsets = only(self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.name)]))
        for p in offsets.topic_partitions:
            say(f"{step} {p.partition}", p.offset)

    def seek_by_time(self, timestamp: int) -> None:
        consumer = self.consumer()
        consumer.assign(consumer.offsets_for_times([TopicPartition(self.name, 0, timestamp)]))
        self.read(consumer, "at time", 1)
        consumer.close()

    def administer(self) -> None:
        admin, first = self.admin, TopicPartition(self.name, 0)
        say("partitions", len(only(admin.describe_topics(TopicCollection([self.name]))).partitions))
        for entry in only(admin.describe_configs([ConfigResource(ResourceType.TOPIC, self.name)])).values():
            if entry.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value:
                say("config", f"{entry.name}={entry.value}")
        say("trimmed", only(admin.delete_records([TopicPartition(self.name, 0, 10)])).low_watermark)
        say("end", only(admin.list_offsets({first: OffsetSpec.latest()})).offset)
        (refusal,) = admin.elect_leaders(ElectionType.PREFERRED, [first]).result().values()
        say("election needed", refusal.code() != KafkaError.ELECTION_NOT_NEEDED)
        reset = ConsumerGroupTopicPartitions(self.name, [TopicPartition(self.name, 0, 20)])
        only(admin.alter_consumer_group_offsets([reset]))
        self.print_offsets("reset")
        only(admin.delete_consumer_groups([self.name]))
        only(admin.delete_topics([self.name]))


if __name__ == "__main__":
    Confluent().play()
