// Package creators finds the programs that create the most topics, groups and transactional ids, so that doctor can
// name them before a limit is reached.
//
// A program is a host and the leading letters of a client id. Memory is bounded with the Space-Saving algorithm: only a
// few programs are counted for each kind, and a new one replaces the one with the lowest score.
package creators

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"skerry/internal/base/clip"
	"skerry/internal/base/memory"
	"skerry/internal/health"
)

// maxPrograms is how many programs are counted for each kind. A program that creates over an eighth of the total is
// always among them.
const maxPrograms = 8

// A Tally counts what each program creates. It is safe for concurrent use, and its zero value is ready.
type Tally struct {
	mu     sync.Mutex
	byKind map[memory.Kind][]program
}

type program struct {
	health.Creator
	// score is Count, plus the score of the program whose place it took.
	score uint64
}

// clientIDPrefix returns a client id's leading letters. Many clients put a number, or their group's id, after those.
func clientIDPrefix(clientID string) string {
	if end := strings.IndexFunc(clientID, func(r rune) bool { return !unicode.IsLetter(r) }); end >= 0 {
		return clientID[:end]
	}
	return clientID
}

// Add counts a topic, group or id that a client has created.
func (t *Tally) Add(kind memory.Kind, name, clientID, host string) {
	name, clientID = strings.Clone(clip.Text(name)), strings.Clone(clip.Text(clientID))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKind == nil {
		t.byKind = map[memory.Kind][]program{}
	}
	programs := t.byKind[kind]
	i := slices.IndexFunc(programs, func(p program) bool {
		return p.Host == host && clientIDPrefix(p.ClientID) == clientIDPrefix(clientID)
	})
	if i < 0 {
		if len(programs) < maxPrograms {
			programs = append(programs, program{})
		}
		i = len(programs) - 1
		programs[i].Count = 0
	}
	p := &programs[i]
	p.Creator = health.Creator{ClientID: clientID, Host: host, Count: p.Count + 1, Latest: name}
	p.score++
	slices.SortStableFunc(programs, func(a, b program) int { return cmp.Compare(b.score, a.score) })
	t.byKind[kind] = programs
}

// parentKinds maps a limit to the kind of thing that fills it: whoever creates topics also uses up partitions.
var parentKinds = map[memory.Kind]memory.Kind{
	memory.Partitions: memory.Topics, memory.TopicSettings: memory.Topics,
	memory.Members: memory.Groups, memory.Offsets: memory.Groups,
	memory.IdleGroups: memory.Groups, memory.OffsetsLog: memory.Groups,
	memory.SharePartitions: memory.ShareGroups, memory.RestingShareGroups: memory.ShareGroups,
}

// Top returns the program that has created the most of a kind since the start, or nil.
func (t *Tally) Top(kind memory.Kind) *health.Creator {
	kind = cmp.Or(parentKinds[kind], kind)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byKind[kind]) == 0 {
		return nil
	}
	top := slices.MaxFunc(t.byKind[kind], func(a, b program) int { return cmp.Compare(a.Count, b.Count) }).Creator
	top.Of = string(kind)
	return &top
}
