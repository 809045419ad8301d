package entry

import "testing"

func FuzzJournalEntries(f *testing.F) {
	now := make([]byte, CommitHeaderBytes)
	f.Add(Entry{Kind: Roll, Data: []byte("block")}.AppendTo(now, 2))
	f.Add(append(Span{From: 4090, DirectFrom: 4096, DirectTo: 8192, To: 8195}.AppendTo(now, 2, 1), make([]byte, 9)...))
	f.Fuzz(func(t *testing.T, payload []byte) {
		entries, err := decodeAll(payload)
		if err != nil {
			return
		}
		for _, st := range entries {
			if sp := st.Span; int64(len(st.Head)+len(st.Tail))+sp.DirectTo-sp.HeadEnd() != sp.To-sp.From {
				t.Fatalf("the parts of %+v do not add up", sp)
			}
		}
	})
}
