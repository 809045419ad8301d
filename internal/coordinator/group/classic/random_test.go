package classic

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func randomCommand(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] + " " }
	who := pick("a", "b", "s1 instance=s", "s2 instance=s", "u instance=u")
	switch verb := pick("join", "join", "join", "sync", "sync", "sync", "heartbeat", "commit", "leave", "advance",
		"other"); verb {
	case "join ":
		return verb + who + pick("", "", "id=", "v=5", "v=0") + pick("", "", "protocols=sticky,range",
			"protocols=sticky", "topics=u", "type=connect") +
			pick("", "", "rebalance=0s", "padding=1000")
	case "sync ":
		return verb + who + "assign=a:0,b:1,s1:2 " + pick("", "", "padding=1000")
	case "advance ":
		return verb + pick("1s", "4s", "11s", "61s")
	case "other ":
		return pick("disk full", "disk free", "disk free", "delete", "usage topics=t", "restart", "restart members=2",
			"restart delay=3s")
	default:
		return verb + who
	}
}

// Whatever clients do, each request is answered once, a stable group is what
// its record says, and silence leaves an empty group with no deadlines.
func TestRandomClients(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t)
		w.exec("restart group-bytes=4000")
		for range 80 {
			command := randomCommand(random)
			w.out.WriteString(command + "\n")
			w.exec(command)
			if strings.HasPrefix(command, "join") || strings.HasPrefix(command, "sync") {
				checkStableGroupIsStored(t, w)
			}
		}
		w.exec("disk free")
		w.exec("advance 1h")

		g, _ := w.machine.Describe("g")
		if len(w.waiting) > 0 || len(g.Members) > 0 || strings.Contains(g.State, "Rebalance") ||
			!w.machine.NextDeadline().IsZero() {
			t.Fatalf("%d requests unanswered, and the group is %+v after:\n%s", len(w.waiting), g, &w.out)
		}
		w.exec("delete")
		if w.machine.bytes != 0 {
			t.Fatalf("%d bytes are counted with no groups", w.machine.bytes)
		}
	}
}

func checkStableGroupIsStored(t *testing.T, w *world) {
	live, _ := w.machine.Describe("g")
	if live.State != string(stable) {
		return
	}
	rebooted := newWorld(t)
	rebooted.log = w.log
	rebooted.restart(nil)
	recovered, _ := rebooted.machine.Describe("g")
	diff := cmp.Diff(live.Members, recovered.Members, cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(live.Members[0], "UnknownTags"))
	if diff != "" {
		t.Fatalf("-live +recovered:\n%s\nafter:\n%s", diff, &w.out)
	}
}
