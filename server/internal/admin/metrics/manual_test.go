package metrics

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"skerry/internal/testkit/vfstest"
)

const (
	manual    = "../../../../docs/reference/metrics.md"
	shipped   = "../../../../packaging/monitoring/"
	alerts    = shipped + "alerts.yml"
	dashboard = shipped + "dashboard.json"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualHasEveryMetric(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `skerry_.*$").FindAllString(read(t, manual), -1)
	for _, m := range declared {
		labels := ""
		if len(m.labels) > 0 {
			labels = "{" + strings.Join(m.labels, ",") + "}"
		}
		row := fmt.Sprintf("| `%s%s` | %s | %s |", m.name, labels, m.kind, m.help)
		if i := slices.Index(rows, row); i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		} else {
			t.Errorf("the manual lacks this row:\n%s", row)
		}
	}
	for _, row := range rows {
		t.Errorf("the manual has a row that is not true:\n%s", row)
	}
}

func TestNamesFollowOneScheme(t *testing.T) {
	endings := map[string]*regexp.Regexp{
		"counter":   regexp.MustCompile(`s_total$`),
		"histogram": regexp.MustCompile(`_(duration_seconds|size_bytes)$`),
	}
	unwanted := regexp.MustCompile(`_(ms|millis|micros|minutes|hours|percent|share|per|count|sum|bucket)(_|$)`)
	for _, m := range declared {
		ending, ruled := endings[m.kind]
		if ruled && !ending.MatchString(m.name) || !ruled && strings.HasSuffix(m.name, "_total") ||
			unwanted.MatchString(m.name) {
			t.Errorf("%s is no name for a %s", m.name, m.kind)
		}
	}
}

// queries returns the dashboard's expressions, with plain values for Grafana's variables.
func queries(t *testing.T) (list []string) {
	t.Helper()
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, dashboard)), &board); err != nil {
		t.Fatal(err)
	}
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			list = append(list, strings.NewReplacer("$__rate_interval", "5m", "$instance", "a").Replace(target.Expr))
		}
	}
	return list
}

func TestAlertsAndDashboardUseWhatIsServed(t *testing.T) {
	served := map[string][]string{}
	for _, m := range declared {
		labels := append([]string{"instance"}, m.labels...)
		if m.kind == "histogram" {
			served[m.name+"_bucket"], served[m.name+"_sum"], served[m.name+"_count"] =
				append(labels, "le"), labels, labels
		} else {
			served[m.name] = labels
		}
	}
	selector, matcher := regexp.MustCompile(`(skerry_\w+)(\{[^}]*\})?`), regexp.MustCompile(`(\w+)[=!]~?=?"`)
	for _, text := range []string{read(t, alerts), strings.Join(queries(t), "\n")} {
		uses := selector.FindAllStringSubmatch(text, -1)
		if len(uses) == 0 {
			t.Errorf("no metric is used in %q", text)
		}
		for _, use := range uses {
			labels, found := served[use[1]]
			for _, matched := range matcher.FindAllStringSubmatch(use[2], -1) {
				found = found && slices.Contains(labels, matched[1])
			}
			if !found {
				t.Errorf("%s is not served", use[0])
			}
		}
	}
}

func TestPromtoolAcceptsAlertsAndDashboard(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		vfstest.Lacking(t, err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range queries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, query)
	}
	asRules := filepath.Join(t.TempDir(), "dashboard.yml")
	if err := os.WriteFile(asRules, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	read(t, shipped+"alerts_test.yml") // so that Go's test cache sees it change
	for _, args := range [][]string{
		{"check", "rules", alerts, asRules}, {"test", "rules", shipped + "alerts_test.yml"},
	} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
