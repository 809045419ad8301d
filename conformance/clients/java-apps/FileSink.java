import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** Writes records as lines of "key value". Each run of a task has a file of its own, since a kill may cut a line. */
public final class FileSink extends SinkConnector {
  private Map<String, String> config;

  @Override
  public String version() {
    return "1";
  }

  @Override
  public ConfigDef config() {
    return new ConfigDef().define("dir", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "Where the files go");
  }

  @Override
  public Class<Writer> taskClass() {
    return Writer.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int tasks) {
    return Collections.nCopies(tasks, config);
  }

  @Override
  public void start(Map<String, String> config) {
    this.config = config;
  }

  @Override
  public void stop() {}

  public static final class Writer extends SinkTask {
    private Path file;

    @Override
    public String version() {
      return "1";
    }

    @Override
    public void start(Map<String, String> config) {
      file = Path.of(config.get("dir"), UUID.randomUUID().toString());
    }

    @Override
    public void put(Collection<SinkRecord> records) {
      var lines = records.stream().map(record -> record.key() + " " + record.value()).toList();
      try {
        Files.write(file, lines, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    @Override
    public void stop() {}
  }
}
