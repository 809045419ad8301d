package launch

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//go:embed pom.xml
var kafkaPOM []byte

var (
	// productionFlags are those of kafka-server-start.sh and kafka-run-class.sh.
	productionFlags = []string{
		"-Xms1G", "-Xmx1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
		"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent",
		"-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
	}
	// quickFlags more than halve the CPU time of a short-lived JVM.
	quickFlags = []string{
		"-Xmx1G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
	}
)

// KafkaOptions says how to run Apache Kafka.
type KafkaOptions struct {
	Dir        string            // gets the configuration, the output and the data directory
	Properties map[string]string // laid over the settings that a single node needs
	Production bool              // use the JVM flags that Kafka ships with, not those that start soonest
	Listeners  []Listener
}

// Kafka starts one Apache Kafka node and returns once it answers. The first
// call installs Kafka with Maven.
func Kafka(ctx context.Context, o KafkaOptions) (*Broker, error) {
	classPath, err := KafkaClassPath(ctx)
	if err != nil {
		return nil, err
	}
	b, err := newBroker(o.Dir, o.Listeners)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(b.dir, "kafka.properties")
	properties, err := kafkaProperties(b, o)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(config, properties, 0o600); err != nil {
		return nil, err
	}
	format := Java(ctx, classPath, "kafka.tools.StorageTool", "format", "--ignore-formatted",
		"--cluster-id", "c2tlcnJ5LXJlZmVyZW5jZQ", "--config", config)
	if output, err := format.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("format Kafka's data directory: %w\n%s", err, output)
	}
	flags := quickFlags
	if o.Production {
		flags = productionFlags
	}
	b.argv = slices.Concat([]string{JDKTool("java")}, flags, []string{"-cp", classPath, "kafka.Kafka", config})
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	return b, nil
}

func kafkaProperties(b *Broker, o KafkaOptions) ([]byte, error) {
	controller := b.ports[1].Addr
	properties := map[string]string{
		"process.roles":                    "broker,controller",
		"node.id":                          "1",
		"controller.quorum.voters":         "1@" + controller,
		"controller.listener.names":        "CONTROLLER",
		"listeners":                        "PLAINTEXT://" + b.Addr + ",CONTROLLER://" + controller,
		"listener.security.protocol.map":   "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"log.dirs":                         b.DataDir,
		"group.initial.rebalance.delay.ms": "0",

		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	}
	for _, l := range o.Listeners {
		if err := b.addKafkaListener(properties, l); err != nil {
			return nil, err
		}
	}
	maps.Copy(properties, o.Properties)
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		text = fmt.Appendf(text, "%s=%s\n", name, properties[name])
	}
	return text, nil
}

// KafkaClassPath installs Kafka's broker, client and tools if need be, and
// returns their class path.
func KafkaClassPath(ctx context.Context) (string, error) {
	return InstallJars(ctx, "kafka", kafkaPOM)
}

// KafkaTool prepares one of Kafka's tools. The class is a full name, or one
// relative to org.apache.kafka.tools, such as "TopicCommand".
func KafkaTool(ctx context.Context, class string, args ...string) (*exec.Cmd, error) {
	classPath, err := KafkaClassPath(ctx)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(class, "org.") && !strings.HasPrefix(class, "kafka.") {
		class = "org.apache.kafka.tools." + class
	}
	return Java(ctx, classPath, class, args...), nil
}

// Java prepares a short-lived Java program.
func Java(ctx context.Context, classPath, class string, args ...string) *exec.Cmd {
	return Command(ctx, JDKTool("java"), slices.Concat(quickFlags, []string{"-cp", classPath, class}, args)...)
}

var jdkVersion = regexp.MustCompile(`JAVA_VERSION="(\d+)`)

// JDKTool returns the path of a program such as javac in the newest JDK under
// /usr/lib/jvm, where Kafka warms up soonest, or else just its name.
func JDKTool(name string) string {
	path, newest := name, 0
	tools, _ := filepath.Glob("/usr/lib/jvm/*/bin/" + name)
	for _, tool := range tools {
		release, _ := os.ReadFile(filepath.Join(tool, "..", "..", "release"))
		if match := jdkVersion.FindSubmatch(release); match != nil {
			if version, _ := strconv.Atoi(string(match[1])); version > newest {
				path, newest = tool, version
			}
		}
	}
	return path
}
