"""Plays the transaction scenario of docs/internals/testing.md with confluent-kafka. Takes ADDRESS NAME."""

import sys
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from scenario import say


def read(consumer: Consumer, count: int) -> list[Message]:
    messages = consumer.consume(count)
    for message in messages:
        if message.error():
            raise KafkaException(message.error())
    return messages


class Transactions:
    def __init__(self, address: str, name: str) -> None:
        self.address = address
        self.name = name  # of the input topic, the group and the transactional id
        self.output = f"{name}-copy"

    def play(self) -> None:
        producer = self.producer()
        with closing(self.consumer(self.name)) as consumer:
            self.copy_three(consumer, producer)
            producer.commit_transaction()
            self.say_offset("after commit", consumer)
            self.copy_three(consumer, producer)
            producer.abort_transaction()
            self.say_offset("after abort", consumer)
        with closing(self.consumer(self.name)) as consumer:
            self.copy_three(consumer, producer)
            producer.commit_transaction()
            self.say_offset("after retry", consumer)
            self.describe_group()
        self.fence(producer)
        with closing(self.consumer(self.output)) as consumer:
            for message in read(consumer, 7):
                say("copy", f"{message.offset()} {(message.value() or b'').decode()}")

    def copy_three(self, consumer: Consumer, producer: Producer) -> None:
        """Leaves a transaction open that holds three records and the offset after them."""
        messages = read(consumer, 3)
        producer.begin_transaction()
        for message in messages:
            producer.produce(self.output, message.value())
        producer.flush()
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())

    def fence(self, zombie: Producer) -> None:
        zombie.begin_transaction()
        zombie.produce(self.output, "zombie")
        zombie.flush()
        successor = self.producer()
        try:
            zombie.commit_transaction()
        except KafkaException as e:
            say("fenced", e.args[0].code() == KafkaError._FENCED)
        successor.begin_transaction()
        successor.produce(self.output, "successor")
        successor.commit_transaction()

    def describe_group(self) -> None:
        admin = AdminClient({"bootstrap.servers": self.address})
        group = admin.describe_consumer_groups([self.name])[self.name].result()
        say("group", f"{group.type.name} {group.partition_assignor} {len(group.members)}")

    def say_offset(self, step: str, consumer: Consumer) -> None:
        say(step, consumer.committed([TopicPartition(self.name, 0)])[0].offset)

    def producer(self) -> Producer:
        producer = Producer({"bootstrap.servers": self.address, "transactional.id": self.name})
        producer.init_transactions()
        return producer

    def consumer(self, topic: str) -> Consumer:
        consumer = Consumer(
            {
                "bootstrap.servers": self.address,
                "group.id": self.name,
                "group.protocol": "consumer",
                "isolation.level": "read_committed",
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
            }
        )
        consumer.subscribe([topic])
        return consumer


if __name__ == "__main__":
    Transactions(sys.argv[1], sys.argv[2]).play()
