import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/** Counts the words of topic "lines" into topic "counts". Takes ADDRESS STATE_DIR. */
public final class WordCount {
  public static void main(String[] args) {
    var builder = new StreamsBuilder();
    builder.<String, String>stream("lines")
        .flatMapValues(line -> List.of(line.split(" ")))
        .groupBy((key, word) -> word)
        .count(Materialized.as("totals"))
        .toStream()
        .mapValues(count -> count.toString())
        .to("counts");

    var config = new Properties();
    config.put("bootstrap.servers", args[0]);
    config.put("state.dir", args[1]);
    config.put("application.id", "word-count");
    config.put("processing.guarantee", "exactly_once_v2");
    config.put("default.key.serde", Serdes.StringSerde.class);
    config.put("default.value.serde", Serdes.StringSerde.class);
    config.put("statestore.cache.max.bytes", 0); // so that every step of a count is written
    config.put("group.instance.id", "counter"); // so that a successor need not wait out the session
    config.put("repartition.purge.interval.ms", 1000); // so that a short run deletes records too

    var streams = new KafkaStreams(builder.build(), config);
    streams.setStateListener((state, previous) -> {
      if (state == KafkaStreams.State.ERROR) {
        Runtime.getRuntime().halt(1);
      }
    });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }
}
