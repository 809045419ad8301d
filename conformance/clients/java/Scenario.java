import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.ElectionNotNeededException;
import org.apache.kafka.common.errors.TopicExistsException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Plays the scenario of docs/internals/testing.md with any release of Kafka's Java client from 2.8 on. */
public final class Scenario {
  private final String address;
  private final String name; // of both the topic and the group
  private final long start; // the first record's timestamp
  private final Admin admin;
  private final TopicPartition first;
  private final ConfigResource resource;

  private Scenario(String address, String name, long start) {
    this.address = address;
    this.name = name;
    this.start = start;
    admin = Admin.create(Map.of("bootstrap.servers", address));
    first = new TopicPartition(name, 0);
    resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
  }

  public static void main(String[] args) throws Exception {
    new Scenario(args[0], args[1], Long.parseLong(args[2])).play();
  }

  private void play() throws Exception {
    createTopic();
    produce(0, 300);
    try (var consumer = consumer()) {
      consumer.subscribe(List.of(name));
      read(consumer, "record", 300);
      consumer.commitSync();
      describeGroup();
    }
    produce(300, 303);
    try (var consumer = consumer()) {
      consumer.subscribe(List.of(name));
      read(consumer, "resumed", 3);
    }
    try (var consumer = consumer()) {
      consumer.assign(List.of(first));
      consumer.seek(first, consumer.offsetsForTimes(Map.of(first, start + 151)).get(first).offset());
      read(consumer, "at time", 1);
      say("partitions", consumer.partitionsFor(name).size());
    }
    describeTopic();
    editOffsets();
    admin.deleteConsumerGroups(List.of(name)).all().get();
    admin.deleteTopics(List.of(name)).all().get();
    admin.close();
  }

  private void createTopic() throws Exception {
    say("brokers", admin.describeCluster().nodes().get().size());
    var topics = List.of(new NewTopic(name, 2, (short) 1).configs(Map.of("retention.ms", "86400000")));
    admin.createTopics(topics).all().get();
    try {
      admin.createTopics(topics).all().get();
    } catch (ExecutionException e) {
      say("exists", e.getCause() instanceof TopicExistsException);
    }
    admin.createPartitions(Map.of(name, NewPartitions.increaseTo(3))).all().get();
    var change = new AlterConfigOp(new ConfigEntry("retention.ms", "172800000"), AlterConfigOp.OpType.SET);
    admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
  }

  private void produce(int from, int to) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", address, "acks", "all", "compression.type", "lz4");
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      var acks = new ArrayList<Future<RecordMetadata>>();
      for (int i = from; i < to; i++) {
        var record = new ProducerRecord<>(name, i % 3, start + i, "k" + i, "v" + i);
        record.headers().add("n", Integer.toString(i).getBytes(UTF_8));
        acks.add(producer.send(record));
      }
      for (var ack : acks) {
        say("acked " + ack.get().partition(), ack.get().offset());
      }
    }
  }

  private KafkaConsumer<String, String> consumer() {
    Map<String, Object> config = Map.of(
        "bootstrap.servers", address,
        "group.id", name,
        "auto.offset.reset", "earliest",
        "enable.auto.commit", false,
        "max.poll.records", 1);
    return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
  }

  private void read(KafkaConsumer<String, String> consumer, String step, int count) {
    while (count > 0) {
      for (var r : consumer.poll(Duration.ofSeconds(1))) {
        var header = r.headers().toArray()[0];
        say(step + " " + r.partition(), String.format(Locale.ROOT, "%d %s %s +%d %s=%s",
            r.offset(), r.key(), r.value(), r.timestamp() - start, header.key(), new String(header.value(), UTF_8)));
        count--;
      }
    }
  }

  @SuppressWarnings({"deprecation", "removal"}) // 2.8 has none of the calls that replace these
  private void describeGroup() throws Exception {
    var group = admin.describeConsumerGroups(List.of(name)).all().get().get(name);
    say("group", group.state().toString().toLowerCase(Locale.ROOT) + " " + group.members().size());
    say("group listed", admin.listConsumerGroups().all().get().stream().anyMatch(g -> g.groupId().equals(name)));
    printOffsets("committed");
  }

  private void printOffsets(String step) throws Exception {
    admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get()
        .forEach((partition, offset) -> say(step + " " + partition.partition(), offset.offset()));
  }

  private void describeTopic() throws Exception {
    for (var entry : admin.describeConfigs(List.of(resource)).all().get().get(resource).entries()) {
      if (entry.source() == ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG) {
        say("config", entry.name() + "=" + entry.value());
      }
    }
    var trimmed = admin.deleteRecords(Map.of(first, RecordsToDelete.beforeOffset(10)));
    say("trimmed", trimmed.lowWatermarks().get(first).get().lowWatermark());
    say("end", admin.listOffsets(Map.of(first, OffsetSpec.latest())).partitionResult(first).get().offset());

    int node = admin.describeCluster().controller().get().id();
    for (var dir : admin.describeLogDirs(List.of(node)).allDescriptions().get().get(node).values()) {
      say("log dir partitions", dir.replicaInfos().keySet().stream().filter(p -> p.topic().equals(name)).count());
    }
    var refusal = admin.electLeaders(ElectionType.PREFERRED, Set.of(first)).partitions().get().get(first);
    say("election needed", !(refusal.orElse(null) instanceof ElectionNotNeededException));
    say("reassignments", admin.listPartitionReassignments().reassignments().get().size());
  }

  private void editOffsets() throws Exception {
    admin.alterConsumerGroupOffsets(name, Map.of(first, new OffsetAndMetadata(20))).all().get();
    printOffsets("reset");
    admin.deleteConsumerGroupOffsets(name, Set.of(first)).all().get();
    printOffsets("kept");
  }

  private static void say(String step, Object value) {
    System.out.println(step + ": " + value);
  }
}
