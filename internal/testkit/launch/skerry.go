package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// SkerryOptions says how to run Skerry.
type SkerryOptions struct {
	Binary string   // from BuildSkerry
	Dir    string   // gets the configuration, the output and the data directory
	Config string   // the text of broker.toml
	Env    []string // added to this process's environment
	Args   []string // added to those of `skerry serve`
	// Wrapper is a command that is given the broker's command line, and must exec it.
	Wrapper []string
	// Listeners are for a Config that has none of its own.
	Listeners []Listener
}

// KafkaSection returns the part of a broker.toml that gives Skerry these of Kafka's properties.
func KafkaSection(properties map[string]string) string {
	text := []byte("[kafka]\n")
	for name, value := range properties {
		text = fmt.Appendf(text, "%q = %q\n", name, value)
	}
	return string(text)
}

// BuildSkerry returns $SKERRY_BINARY, or else the result of `make build`.
func BuildSkerry(ctx context.Context) (binary string, err error) {
	if binary := os.Getenv("SKERRY_BINARY"); binary != "" {
		return filepath.Abs(binary)
	}
	root, err := moduleRoot(ctx)
	if err != nil {
		return "", err
	}
	binary = filepath.Join(root, "bin", "skerry")
	return binary, withLock(binary+".lock", func() error { return Run(ctx, root, "make", "build") })
}

// Skerry starts Skerry and returns once it answers.
func Skerry(ctx context.Context, o SkerryOptions) (*Broker, error) {
	b, err := newBroker(o.Dir, o.Listeners)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(b.dir, "broker.toml")
	if err := os.WriteFile(config, []byte(o.Config+b.skerryListeners(o.Listeners)), 0o600); err != nil {
		return nil, err
	}
	b.AdminAddr, b.env = b.ports[1].Addr, append(b.env, o.Env...)
	b.argv = []string{
		o.Binary, "serve", "--config", config, "--data-dir", b.DataDir, "--listen", b.Addr, "--admin", b.AdminAddr,
	}
	b.argv = slices.Concat(o.Wrapper, b.argv, o.Args)
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	return b, nil
}
