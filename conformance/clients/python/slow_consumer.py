"""Runs librdkafka consumers that take too long over every record.

Arguments: BROKER TOPIC GROUP:PROTOCOL[:INSTANCE]...
"""

import sys
import threading
import time

from confluent_kafka import Consumer


def dawdle(broker: str, topic: str, group: str, protocol: str, instance: str = "") -> None:
    settings: dict[str, str | int | float | bool | None] = {
        "bootstrap.servers": broker,
        "client.id": group,
        "group.id": group,
        "group.protocol": protocol,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "max.poll.interval.ms": 2000,
    }
    if protocol == "classic":
        settings |= {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}
    if instance:
        settings["group.instance.id"] = instance
    consumer = Consumer(settings)
    consumer.subscribe([topic])
    while True:
        message = consumer.poll(0.1)
        if message is not None and message.error() is None:
            time.sleep(3.5)


if __name__ == "__main__":
    for spec in sys.argv[3:]:
        threading.Thread(target=dawdle, args=(*sys.argv[1:3], *spec.split(":"))).start()
