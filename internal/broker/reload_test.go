package broker

import (
	"testing"

	"skerry/internal/config"
)

// Turning ACLs off takes a restart. Until then, a State that is opened later must keep the ACLs that were in effect.
func TestANewStateKeepsTheACLsThatAReloadCouldNotTurnOff(t *testing.T) {
	s := openFirstState(t, withACLs)
	defer func() { s.Close() }()
	reloadAndReopen := func(text string) {
		t.Helper()
		next, err := config.Parse(text, config.Overrides{DataDir: s.DataDir})
		must(t, err)
		commit, err := s.PrepareReload(next)
		must(t, err)
		must(t, commit())
		s.Close()
		reopened, err := s.node.OpenState(Options{Config: next})
		must(t, err)
		s = reopened
	}

	reloadAndReopen(withACLs + "[[acl]]\nprincipal = 'User:alice'\nallow = ['read']\ntopic = 'added'")
	reloadAndReopen("[kafka]\n'allow.everyone.if.no.acl.found' = true")
	if !alice(s).May(readTopic, "added") {
		t.Error("alice has lost the right that the first reload gave her")
	}
	if anonymous := s.NewCaller(alice(s).addr); anonymous.May(readTopic, "open") {
		t.Error("an anonymous client may read a topic that the ACLs protect")
	}
}
