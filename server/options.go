package server

import (
	"errors"
	"fmt"
	"log/slog"

	"skerry/internal/broker/exposure"
	"skerry/internal/config"
)

// Options say which configuration a broker has, and how it shares the process.
// The zero value is the default configuration. No file is looked for.
type Options struct {
	// ConfigFile is the path of a broker.toml, and Config is the text of one. Give at most one.
	ConfigFile, Config string

	// DataDir, unless empty, replaces the configuration's data_dir.
	DataDir string
	// Listen, unless empty, replaces the first listener's address. Port 0 picks a free port.
	Listen string
	// Admin, unless empty, replaces the admin port's address, or is "off".
	Admin string
	// Site names the box in its fleet. It is an error if the configuration has another name.
	Site string
	// ReadOnly serves what the site has put in the bucket, and takes no records.
	ReadOnly bool
	// IgnoreSiteACLs lets a read-only broker with no ACLs of its own serve the network, though the site has them on.
	IgnoreSiteACLs bool

	// Logger is nil to log nothing.
	Logger *slog.Logger
	// OwnProcess says that the broker is all that the process does. It then holds the Go runtime
	// to memory_limit, loads the eBPF probes, and gives up the capabilities that they needed.
	OwnProcess bool
	// Version is what the broker gives as its release, in its status and metrics.
	Version string
}

func (o Options) load() (*config.Config, error) {
	cfg, err := o.parse()
	if err == nil && o.Site != "" {
		err = nameSite(cfg, o.Site)
	}
	if err == nil && o.ReadOnly {
		err = makeReadOnly(cfg)
	}
	return cfg, err
}

func (o Options) parse() (*config.Config, error) {
	overrides := config.Overrides{DataDir: o.DataDir, Listen: o.Listen, Admin: o.Admin}
	switch {
	case o.Config != "" && o.ConfigFile != "":
		return nil, errors.New("both Config and ConfigFile are set")
	case o.Config != "":
		return config.Parse(o.Config, overrides)
	default:
		return config.Load(o.ConfigFile, overrides)
	}
}

// nameSite refuses to override the file, since the next start would then use another prefix.
func nameSite(cfg *config.Config, site string) error {
	if err := config.CheckSite(site); err != nil {
		return fmt.Errorf("--site: %w", err)
	}
	if cfg.Site != "" && cfg.Site != site {
		return fmt.Errorf("--site is %s, but the configuration says site = %q: change or remove that line", site, cfg.Site)
	}
	cfg.Site = site
	return nil
}

// makeReadOnly takes out of a site's configuration what would add topics, or send their records on a second time.
func makeReadOnly(cfg *config.Config) error {
	if cfg.Tiering == nil {
		return errors.New("a read-only broker serves a bucket, but the configuration has no [tiering] section")
	}
	cfg.Topics, cfg.Forwards, cfg.Kafka.AutoCreateTopics = nil, nil, false
	return nil
}

// exposedListeners returns the listeners that must not serve until the site's ACLs are known to be off.
func (o Options) exposedListeners(cfg *config.Config) []string {
	if !o.ReadOnly || o.IgnoreSiteACLs {
		return nil
	}
	return exposure.Listeners(cfg)
}
