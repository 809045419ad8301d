package config

var probeKeys = keyTable{
	"probes.enabled": func(c *Config, text string) error {
		on, err := parseSwitch(text)
		c.Probes = &on
		return err
	},
}

func (c *Config) probesTable() map[string]bool {
	if c.Probes == nil {
		return nil
	}
	return map[string]bool{"enabled": *c.Probes}
}
