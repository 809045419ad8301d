//go:build conformance

package conformance

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"skerry/internal/testkit/launch"
)

const franzPackage = "github.com/twmb/franz-go/pkg/kgo"

// franzSkipsOnKafka needs a broker that does not advertise Produce v2. Skerry
// advertises it as Kafka does, for the sake of librdkafka.
const franzSkipsOnKafka = "TestIssueProduceBrokerTooOldFailsRecords"

// franzNeedsOAuth is for OAUTHBEARER, which Skerry does not have.
const franzNeedsOAuth = "TestOAuthAuth"

func TestFranzGoIntegrationSuite(t *testing.T) {
	t.Parallel()
	skipOnKafka(t)
	b := startWithListeners(t, "", launch.Listener{Name: "sasl", SASL: allMechanisms})
	dir := strings.TrimSpace(output(t, launch.Command(t.Context(), "go", "list", "-f", "{{.Dir}}", franzPackage)))
	tests := testsThatUseABroker(t, dir)
	wantSkipped := []string{franzSkipsOnKafka, franzNeedsOAuth}

	results := runFranzTests(t, b, dir, slices.Sorted(maps.Keys(tests)))
	t.Logf("tests and subtests: %d passed, %d skipped", len(results["PASS"]), len(results["SKIP"]))
	wantEqual(t, "skipped tests", slices.Sorted(slices.Values(results["SKIP"])),
		slices.Sorted(slices.Values(wantSkipped)))
	for name := range tests {
		if !slices.Contains(results["PASS"], name) && !slices.Contains(wantSkipped, name) {
			t.Errorf("%s did not pass", name)
		}
	}
}

// runFranzTests returns the names of tests and subtests under PASS, SKIP and FAIL.
func runFranzTests(t *testing.T, b *launch.Broker, dir string, tests []string) map[string][]string {
	binary := filepath.Join(t.TempDir(), "kgo.test")
	check(t, launch.Run(t.Context(), ".", "go", "test", "-c", "-vet=off", "-o", binary, franzPackage))
	// Most of these tests wait on timers, so more run at once than there are cores.
	cmd := launch.Command(t.Context(), binary, "-test.v", "-test.parallel=16", "-test.timeout="+(2*patience).String(),
		"-test.run=^("+strings.Join(tests, "|")+")$")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+b.Addr, "KGO_TEST_RF=1", "KGO_LOG_LEVEL=none",
		"KGO_TEST_SCRAM_SEEDS="+b.Addrs["sasl"], "KGO_TEST_SCRAM=alice:"+alicePassword,
		fmt.Sprint("KGO_TEST_RECORDS=", sized(20_000, 500_000)))
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("franz-go's tests: %v\n%s", err, text)
	}
	// On a broker without KIP-1251, the KIP-848 tests drop their checks and still pass.
	if notice := regexp.MustCompile(`.*skipping validation`).Find(text); notice != nil {
		t.Errorf("one of franz-go's tests checked nothing: %s", notice)
	}
	results := map[string][]string{}
	for _, line := range regexp.MustCompile(`(?m)^ *--- (PASS|SKIP|FAIL): (\S+)`).
		FindAllStringSubmatch(string(text), -1) {
		results[line[1]] = append(results[line[1]], line[2])
	}
	return results
}

// testsThatUseABroker finds the tests in dir that lead to a broker's address
// from the environment. The others test the client alone, so they say nothing
// about Skerry, and some of them dial fixed ports that are not ours.
func testsThatUseABroker(t *testing.T, dir string) map[string]bool {
	files, _ := filepath.Glob(filepath.Join(dir, "*_test.go"))
	callers := map[string][]string{} // by identifier, the functions that mention it
	for _, path := range files {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		check(t, err)
		for _, decl := range file.Decls {
			if function, ok := decl.(*ast.FuncDecl); ok && function.Name.Name != "init" {
				for node := range ast.Preorder(function) {
					if name, ok := node.(*ast.Ident); ok {
						callers[name.Name] = append(callers[name.Name], function.Name.Name)
					}
				}
			}
		}
	}
	reached := map[string]bool{}
	for queue := []string{"getSeedBrokers", "scramSeeds", "oauthSeeds"}; len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !reached[name] {
			reached[name] = true
			queue = append(queue, callers[name]...)
		}
	}
	maps.DeleteFunc(reached, func(name string, _ bool) bool { return !strings.HasPrefix(name, "Test") })
	return reached
}
