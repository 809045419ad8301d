package config

import (
	"errors"
	"fmt"
)

// An Origin says where a configuration comes from, and what the command line changes in it.
type Origin struct {
	// File is the path of a broker.toml, and Text is the text of one. With neither, the defaults apply.
	File, Text string
	Overrides
	// Site names the box. It is an error if the configuration has another name.
	Site string
	// ReadOnly adapts a site's configuration to a broker that only serves the site's bucket.
	ReadOnly bool
}

// Load reads the configuration.
func (o Origin) Load() (cfg *Config, err error) {
	switch {
	case o.Text != "" && o.File != "":
		return nil, errors.New("both Config and ConfigFile are set")
	case o.Text != "":
		cfg, err = Parse(o.Text, o.Overrides)
	default:
		cfg, err = Load(o.File, o.Overrides)
	}
	if err == nil && o.Site != "" {
		err = nameSite(cfg, o.Site)
	}
	if err == nil && o.ReadOnly {
		err = makeReadOnly(cfg)
	}
	return cfg, err
}

// nameSite refuses to override the file, since the next start would then use another prefix.
func nameSite(cfg *Config, site string) error {
	if err := CheckSite(site); err != nil {
		return fmt.Errorf("--site: %w", err)
	}
	if cfg.Site != "" && cfg.Site != site {
		return fmt.Errorf("--site is %s, but the configuration says site = %q: change or remove that line",
			site, cfg.Site)
	}
	cfg.Site = site
	return nil
}

// makeReadOnly takes out of a site's configuration what would add topics, or send their records on a second time.
func makeReadOnly(cfg *Config) error {
	if cfg.Tiering == nil {
		return errors.New("a read-only broker serves a bucket, but the configuration has no [tiering] section")
	}
	cfg.Topics, cfg.Forwards, cfg.Kafka.AutoCreateTopics = nil, nil, false
	return nil
}
