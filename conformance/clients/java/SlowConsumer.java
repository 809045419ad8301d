import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Runs consumers that take too long over every record. Arguments: BROKER TOPIC GROUP:PROTOCOL[:INSTANCE]... */
public class SlowConsumer {
    public static void main(String[] args) {
        for (String spec : List.of(args).subList(2, args.length)) {
            new Thread(() -> dawdle(args[0], args[1], spec.split(":"))).start();
        }
    }

    static void dawdle(String broker, String topic, String[] spec) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", broker);
        settings.put("client.id", spec[0]);
        settings.put("group.id", spec[0]);
        settings.put("group.protocol", spec[1]);
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", "false");
        settings.put("max.poll.interval.ms", "2000");
        if (spec[1].equals("classic")) {
            settings.put("heartbeat.interval.ms", "200");
        }
        if (spec.length > 2) {
            settings.put("group.instance.id", spec[2]);
        }
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                if (!consumer.poll(Duration.ofMillis(100)).isEmpty()) {
                    Thread.sleep(3500);
                }
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
