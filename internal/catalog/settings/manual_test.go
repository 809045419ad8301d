package settings

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func code(names ...string) string {
	if len(names) == 0 {
		return ""
	}
	return "`" + strings.Join(names, "`, `") + "`"
}

func shownDefault(s *setting) string {
	switch {
	case s.noPreset:
		return ""
	case s.preset == maxLong || s.preset == maxInt:
		return "no limit"
	}
	return s.preset
}

// manualTables returns the tables of broker settings, topic settings, topic settings without effect, and group
// settings.
func manualTables() []string {
	broker := "| Setting | Default | Meaning |\n|---|---|---|\n"
	for _, s := range slices.Concat(ownSettings, consumerGroupSettings, shareGroupSettings, accessSettings) {
		broker += fmt.Sprintf("| %s | %s | %s |\n", code(s.name), shownDefault(&s), s.doc)
	}
	topic := "| Topic setting | Default | Default set by | Meaning |\n|---|---|---|---|\n"
	inert := "| Topic setting | Default set by | Why |\n|---|---|---|\n"
	byReason := slices.Clone(topicTable.all)
	slices.SortStableFunc(byReason, func(a, b *setting) int { return strings.Compare(a.doc, b.doc) })
	for _, s := range byReason {
		if s.inert {
			inert += fmt.Sprintf("| %s | %s | %s |\n", code(s.name), code(s.synonyms...), s.doc)
		}
	}
	for _, s := range topicTable.all {
		if !s.inert {
			topic += fmt.Sprintf("| %s | %s | %s | %s |\n", code(s.name), shownDefault(s), code(s.synonyms...), s.doc)
		}
	}
	group := "| Group setting | Default | Meaning |\n|---|---|---|\n"
	defaults, _ := ParseBroker(nil)
	for _, s := range groupTable.all {
		preset := shownDefault(s)
		if least, most, has := defaults.boundsOf(s); has {
			preset += fmt.Sprintf(" (%d to %d)", least, most)
		}
		group += fmt.Sprintf("| %s | %s | %s |\n", code(s.name), preset, s.doc)
	}
	return []string{broker, topic, inert, group}
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range manualTables() {
		if !strings.Contains(string(manual)+"\n", "\n"+table+"\n") {
			t.Errorf("docs/reference/configuration.md should have this table:\n%s", table)
		}
	}
}
