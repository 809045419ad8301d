package monitor

import (
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"skerry/internal/config"
)

// secretWatch knows which files with secrets every user of the box can read.
type secretWatch struct {
	log      *slog.Logger
	cfg      atomic.Pointer[config.Config]
	exposed  atomic.Pointer[[]string]
	checking atomic.Bool
}

func (w *secretWatch) init(cfg *config.Config, log *slog.Logger) {
	w.log = log
	w.cfg.Store(cfg)
	w.exposed.Store(new([]string))
	w.check()
}

func (w *secretWatch) check() {
	exposed := w.cfg.Load().ExposedFiles()
	if before := w.exposed.Swap(&exposed); len(exposed) > 0 && !slices.Equal(*before, exposed) {
		w.log.Warn("every user of this box can read files with secrets", "files", strings.Join(exposed, ","))
	}
}

// report checks again. If the check is slow it returns the last result, so as not to wait for a stalled disk.
func (w *secretWatch) report() []string {
	if w.checking.CompareAndSwap(false, true) {
		done := make(chan struct{})
		go func() {
			w.check()
			w.checking.Store(false)
			close(done)
		}()
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
	return *w.exposed.Load()
}
