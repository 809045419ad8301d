import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Each task counts from 1 into topic "numbers", under a key of its own, and resumes from its stored offset. */
public final class NumberSource extends SourceConnector {
  @Override
  public String version() {
    return "1";
  }

  @Override
  public ConfigDef config() {
    return new ConfigDef();
  }

  @Override
  public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> config) {
    return ExactlyOnceSupport.SUPPORTED;
  }

  @Override
  public Class<Counter> taskClass() {
    return Counter.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int tasks) {
    return IntStream.range(0, tasks).mapToObj(task -> Map.of("key", "task-" + task)).toList();
  }

  @Override
  public void start(Map<String, String> config) {}

  @Override
  public void stop() {}

  public static final class Counter extends SourceTask {
    private String key;
    private long count;

    @Override
    public String version() {
      return "1";
    }

    @Override
    public void start(Map<String, String> config) {
      key = config.get("key");
      var stored = context.offsetStorageReader().offset(Map.of("key", key));
      count = stored == null ? 0 : (Long) stored.get("count");
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
      Thread.sleep(20);
      return Stream.generate(this::next).limit(10).toList();
    }

    private SourceRecord next() {
      count++;
      return new SourceRecord(Map.of("key", key), Map.of("count", count), "numbers",
          Schema.STRING_SCHEMA, key, Schema.STRING_SCHEMA, Long.toString(count));
    }

    @Override
    public void stop() {}
  }
}
