import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.AuthenticationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes a record and reads it back over each kind of connection. Arguments: TOPIC,BROKER,CA,CERT,KEY,MECHANISM,PASSWORD... */
public class Secure {
    public static void main(String[] args) throws Exception {
        for (String attempt : args) {
            String[] fields = attempt.split(",", -1);
            Properties settings = settings(fields[1], fields[2], fields[3], fields[4], fields[5], fields[6]);
            try {
                System.out.println(fields[0] + ": " + roundTrip(fields[0], settings));
            } catch (AuthenticationException e) {
                System.out.println(fields[0] + ": authentication failed");
            }
        }
    }

    static Properties settings(String broker, String ca, String cert, String key, String mechanism, String password) throws IOException {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", broker);
        settings.put("security.protocol", (mechanism.isEmpty() ? "" : "SASL_") + (ca.isEmpty() ? "PLAINTEXT" : "SSL"));
        if (!ca.isEmpty()) {
            settings.put("ssl.truststore.type", "PEM");
            settings.put("ssl.truststore.location", ca);
        }
        if (!cert.isEmpty()) {
            settings.put("ssl.keystore.type", "PEM");
            settings.put("ssl.keystore.certificate.chain", Files.readString(Path.of(cert)));
            settings.put("ssl.keystore.key", Files.readString(Path.of(key)));
        }
        if (!mechanism.isEmpty()) {
            String module = mechanism.equals("PLAIN") ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
            settings.put("sasl.mechanism", mechanism);
            settings.put("sasl.jaas.config",
                "org.apache.kafka.common.security." + module + " required username=\"alice\" password=\"" + password + "\";");
        }
        settings.put("auto.offset.reset", "earliest");
        settings.put("fetch.max.wait.ms", "50");
        return settings;
    }

    static String roundTrip(String topic, Properties settings) throws ExecutionException, InterruptedException {
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.partitionsFor(topic);
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                producer.send(new ProducerRecord<>(topic, "ok")).get();
            }
            consumer.assign(List.of(new TopicPartition(topic, 0)));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    return record.value();
                }
            }
        }
    }
}
