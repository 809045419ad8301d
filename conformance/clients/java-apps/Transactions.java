import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Plays the transaction scenario of docs/internals/testing.md. Takes ADDRESS NAME. */
public final class Transactions {
  private final String address;
  private final String name; // of the input topic, the group and the transactional id
  private final String output;

  private Transactions(String address, String name) {
    this.address = address;
    this.name = name;
    output = name + "-copy";
  }

  public static void main(String[] args) throws Exception {
    new Transactions(args[0], args[1]).play();
  }

  private void play() throws Exception {
    try (var producer = producer()) {
      try (var consumer = consumer(name)) {
        copyThree(consumer, producer);
        producer.commitTransaction();
        sayOffset("after commit", consumer);
        copyThree(consumer, producer);
        producer.abortTransaction();
        sayOffset("after abort", consumer);
      }
      try (var consumer = consumer(name)) {
        copyThree(consumer, producer);
        producer.commitTransaction();
        sayOffset("after retry", consumer);
        describeGroup();
      }
      fence(producer);
    }
    try (var consumer = consumer(output)) {
      read(consumer, 7).forEach(record -> say("copy", record.offset() + " " + record.value()));
    }
  }

  /** Leaves a transaction open that holds three records and the offset after them. */
  private void copyThree(KafkaConsumer<String, String> consumer, KafkaProducer<String, String> producer) {
    var records = read(consumer, 3);
    producer.beginTransaction();
    records.forEach(record -> producer.send(new ProducerRecord<>(output, record.value())));
    producer.flush();
    var next = new OffsetAndMetadata(records.get(2).offset() + 1);
    producer.sendOffsetsToTransaction(Map.of(new TopicPartition(name, 0), next), consumer.groupMetadata());
  }

  private void fence(KafkaProducer<String, String> zombie) throws Exception {
    zombie.beginTransaction();
    zombie.send(new ProducerRecord<>(output, "zombie")).get();
    try (var successor = producer()) {
      try {
        zombie.commitTransaction();
      } catch (ProducerFencedException e) {
        say("fenced", true);
      }
      successor.beginTransaction();
      successor.send(new ProducerRecord<>(output, "successor"));
      successor.commitTransaction();
    }
  }

  private void describeGroup() throws Exception {
    try (var admin = Admin.create(Map.of("bootstrap.servers", address))) {
      var group = admin.describeConsumerGroups(List.of(name)).all().get().get(name);
      say("group", group.type() + " " + group.partitionAssignor() + " " + group.members().size());
    }
  }

  private void sayOffset(String step, KafkaConsumer<String, String> consumer) {
    var input = new TopicPartition(name, 0);
    say(step, consumer.committed(Set.of(input)).get(input).offset());
  }

  private KafkaProducer<String, String> producer() {
    Map<String, Object> config = Map.of("bootstrap.servers", address, "transactional.id", name);
    var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    producer.initTransactions();
    return producer;
  }

  private KafkaConsumer<String, String> consumer(String topic) {
    Map<String, Object> config = Map.of(
        "bootstrap.servers", address,
        "group.id", name,
        "group.protocol", "consumer",
        "isolation.level", "read_committed",
        "auto.offset.reset", "earliest",
        "enable.auto.commit", false,
        "max.poll.records", 1);
    var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    consumer.subscribe(List.of(topic));
    return consumer;
  }

  private static List<ConsumerRecord<String, String>> read(KafkaConsumer<String, String> consumer, int count) {
    var records = new ArrayList<ConsumerRecord<String, String>>();
    while (records.size() < count) {
      consumer.poll(Duration.ofSeconds(1)).forEach(records::add);
    }
    return records;
  }

  private static void say(String step, Object value) {
    System.out.println(step + ": " + value.toString().toLowerCase(Locale.ROOT));
  }
}
