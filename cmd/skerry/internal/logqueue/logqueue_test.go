package logqueue

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStalledReaderCostsLinesAndIsToldHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, out := io.Pipe()
		w := New(out)
		const total = 100_000
		for i := range total {
			fmt.Fprintf(w, "line %d\n", i)
			if i == 0 {
				synctest.Wait() // until the first line is in the stalled write
			}
		}
		go func() {
			w.Close(time.Minute)
			out.Close()
		}()
		read, _ := io.ReadAll(r)
		lines := strings.Split(strings.TrimSpace(string(read)), "\n")
		kept := lines[:len(lines)-1]
		for i, line := range kept {
			if line != fmt.Sprint("line ", i) {
				t.Fatalf("line %d is %q", i, line)
			}
		}
		if last := lines[len(kept)]; !strings.HasSuffix(last, fmt.Sprint("lines=", total-len(kept))) {
			t.Errorf("%d of %d lines were kept, and the last says %q", len(kept), total, last)
		}
		if len(read) < maxBytes || len(read) > maxBytes+1024 {
			t.Errorf("%d bytes were kept, want about %d", len(read), maxBytes)
		}
	})
}

func TestCloseGivesUpOnAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, out := io.Pipe()
		w := New(out)
		fmt.Fprintln(w, "late")
		w.Close(time.Second)
		line := make([]byte, 5)
		if _, err := io.ReadFull(r, line); err != nil || string(line) != "late\n" {
			t.Errorf("read %q, %v", line, err)
		}
	})
}
