// Package logqueue buffers the broker's log, so that a standard error that nobody reads, such as a stalled journald's,
// cannot stall the broker. Writes go to a bounded buffer, and one goroutine copies the buffer to the output.
package logqueue

import (
	"io"
	"log/slog"
	"sync"
	"time"
)

// maxBytes limits the buffered lines. A stalled write may hold as many bytes again.
const maxBytes = 512 << 10

// A Writer never waits for its output. While it is full it drops whole lines, and it then logs how many.
type Writer struct {
	out  io.Writer
	wake chan struct{}
	done chan struct{}

	mu      sync.Mutex
	queued  []byte
	dropped int
	closed  bool
}

// New returns a Writer to out. Each call of its Write must be whole lines.
func New(out io.Writer) *Writer {
	w := &Writer{out: out, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go w.drain()
	return w
}

// Write never fails.
func (w *Writer) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Once a line is dropped, later lines are too, even if they would fit. The count of dropped lines then marks one
	// gap.
	if w.dropped > 0 || len(w.queued) > 0 && len(w.queued)+len(line) > maxBytes {
		w.dropped++
	} else {
		w.queued = append(w.queued, line...)
	}
	w.signal()
	return len(line), nil
}

// Close waits until all lines are written, but no longer than limit.
func (w *Writer) Close(limit time.Duration) {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.signal()
	select {
	case <-w.done:
	case <-time.After(limit):
	}
}

func (w *Writer) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *Writer) drain() {
	defer close(w.done)
	direct := slog.New(slog.NewTextHandler(w.out, nil))
	for range w.wake {
		w.mu.Lock()
		lines, dropped, closed := w.queued, w.dropped, w.closed
		w.queued, w.dropped = nil, 0
		w.mu.Unlock()
		if len(lines) > 0 {
			_, _ = w.out.Write(lines) // there is nowhere to report a failure
		}
		if dropped > 0 {
			direct.Warn("dropped log lines, because standard error was not being read", "lines", dropped)
		}
		if closed {
			return
		}
	}
}
