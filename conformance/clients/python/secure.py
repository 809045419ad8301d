"""Has kafka-python write a record and read it back over each kind of connection.

Arguments: TOPIC,BROKER,CA,CERT,KEY,MECHANISM,PASSWORD...
"""

import logging
import multiprocessing
import queue
import sys
import threading

from kafka import KafkaConsumer, KafkaProducer, TopicPartition


class FirstError(logging.Handler):
    """The client logs a refusal and tries again, so its log is where the outcome is."""

    def __init__(self, outcomes: queue.Queue[str]) -> None:
        super().__init__(logging.ERROR)
        self.outcomes = outcomes

    def emit(self, record: logging.LogRecord) -> None:
        self.outcomes.put(self.format(record))


def round_trip(topic: str, broker: str, ca: str, cert: str, key: str, mechanism: str, password: str) -> str:
    settings = {
        "bootstrap_servers": broker,
        "security_protocol": ("SASL_" if mechanism else "") + ("SSL" if ca else "PLAINTEXT"),
        "ssl_cafile": ca or None,
        "ssl_certfile": cert or None,
        "ssl_keyfile": key or None,
        "sasl_mechanism": mechanism or None,
        "sasl_plain_username": "alice",
        "sasl_plain_password": password,
    }
    KafkaProducer(**settings).send(topic, b"ok").get()
    consumer = KafkaConsumer(auto_offset_reset="earliest", **settings)
    consumer.assign([TopicPartition(topic, 0)])
    return str(next(consumer).value.decode())


def report(fields: list[str]) -> None:
    outcomes: queue.Queue[str] = queue.Queue()
    logging.getLogger("kafka").addHandler(FirstError(outcomes))
    threading.Thread(target=lambda: outcomes.put(round_trip(*fields)), daemon=True).start()
    print(f"{fields[0]}:", *outcomes.get(timeout=120).split(), flush=True)


if __name__ == "__main__":
    for attempt in sys.argv[1:]:
        # A process for each, because a refused client goes on trying and logging.
        child = multiprocessing.get_context("fork").Process(target=report, args=(attempt.split(","),))
        child.start()
        child.join()
