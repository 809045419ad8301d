package server_test

import (
	"testing"

	"skerry/internal/testkit/s3test"
)

func TestABoxThatHasLostItsTieringSectionSaysSo(t *testing.T) {
	t.Parallel()
	options := tieredOptions(t, s3test.Start(t), "")
	tiered := options.Config
	options.Config, options.Admin = "", "127.0.0.1:0"
	o := startWith(t, options)
	o.create(topicSpec("events", 1))
	for _, step := range []struct {
		config string
		ended  bool
	}{{"", false}, {tiered, false}, {"", true}, {tiered, false}} {
		o.stop()
		o.options.Config = step.config
		o.start()
		o.expectEqual("the finding", o.findingRules()["backup-ended"], step.ended)
	}
}
