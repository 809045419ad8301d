import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Works off a topic in the share group of the same name. Each record's value lists what to answer
 * at each sight of it, and the last word holds from then on. Takes ADDRESS NAME SIGHTS.
 */
public final class ShareWorker {
  private ShareWorker() {}

  public static void main(String[] args) {
    Map<String, Object> config =
        Map.of("bootstrap.servers", args[0], "group.id", args[1], "share.acknowledgement.mode", "explicit");
    var sights = new HashMap<Long, Integer>();
    try (var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(args[1]));
      for (int left = Integer.parseInt(args[2]); left > 0; ) {
        for (var record : consumer.poll(Duration.ofMillis(200))) {
          String[] answers = record.value().split(" ");
          String answer = answers[Math.min(sights.merge(record.offset(), 1, Integer::sum), answers.length) - 1];
          consumer.acknowledge(record, AcknowledgeType.valueOf(answer));
          System.out.println("offset " + record.offset() + ": " + answer + " " + record.deliveryCount().orElseThrow());
          left--;
        }
        for (var failure : consumer.commitSync().values()) {
          failure.ifPresent(e -> { throw e; });
        }
      }
      System.out.println("lock: " + consumer.acquisitionLockTimeoutMs().orElseThrow());
    }
  }
}
