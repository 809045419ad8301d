package coordinator

import (
	"context"
	"time"
)

// A Periodic is a background task that repeats. Its interval counts from the end of one call to the start of the next.
type Periodic struct {
	shell *Shell
	task  func(context.Context)

	// The shell's mutex guards the fields below.
	timer    *time.Timer
	interval time.Duration
	running  bool
}

// Every calls task after each interval until Close, which cancels the task's context.
func (s *Shell) Every(interval time.Duration, task func(context.Context)) *Periodic {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &Periodic{shell: s, task: task, interval: interval}
	p.timer = time.AfterFunc(interval, p.fire)
	s.timers = append(s.timers, p)
	return p
}

func (p *Periodic) fire() {
	s := p.shell
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.running || s.ctx.Err() != nil {
		return
	}
	p.running = true
	s.working.Go(func() {
		p.task(s.ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		p.running = false
		p.restart()
	})
}

// SetInterval restarts the timer only if the interval differs, or frequent reloads could keep it from ever firing.
func (p *Periodic) SetInterval(interval time.Duration) {
	p.shell.mu.Lock()
	defer p.shell.mu.Unlock()
	if interval != p.interval {
		p.interval = interval
		p.restart()
	}
}

func (p *Periodic) restart() {
	if p.shell.ctx.Err() == nil {
		p.timer.Reset(p.interval)
	}
}

// Go starts a goroutine, which must return once Close has cancelled its context.
func (s *Shell) Go(work func(context.Context)) { s.working.Go(func() { work(s.ctx) }) }

// Close stops the background work, and waits for it to end. The caller must hold no lock that the work takes.
func (s *Shell) Close() {
	s.mu.Lock()
	s.cancel()
	for _, p := range s.timers {
		p.timer.Stop()
	}
	s.mu.Unlock()
	s.working.Wait()
}
