package server_test

import "testing"

func TestAFileThatLosesItsRetentionDeletesNothing(t *testing.T) {
	const long = "[kafka]\nlog.retention.ms = '180d'\n"
	o := newSiteOperator(t, long+"[[topic]]\nname = 'declared'\nretention.ms = '30d'")
	o.create(topicSpec("plain", 1))
	expect := func(when, retention string, warned bool) {
		t.Helper()
		o.expectEqual("the retention "+when, o.setting("plain", "retention.ms"), retention+" STATIC_BROKER_CONFIG")
		o.expectEqual("the declared one "+when, o.setting("declared", "retention.ms"),
			"2592000000 DYNAMIC_TOPIC_CONFIG")
		o.expectEqual("the finding "+when, o.findingRules()["retention-unset"], warned)
	}
	o.edit("")
	o.restart()
	expect("after a start without it", "15552000000", true)
	o.reload(long)
	expect("once it is back", "15552000000", false)
	o.reload("# nothing")
	expect("after a reload without it", "15552000000", true)
	o.reload("[kafka]\nlog.retention.ms = '7d'")
	expect("once the default is set", "604800000", false)
}
