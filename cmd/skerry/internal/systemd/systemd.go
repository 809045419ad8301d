// Package systemd tells the service manager that the broker is starting, ready, reloading, alive or stopping, with
// sd_notify. Outside systemd it does nothing.
package systemd

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"skerry/internal/config"
)

const (
	progressInterval = 5 * time.Second
	// startExtension is how long a start may go without using the disk.
	startExtension = 2 * time.Minute
	// checksPerTimeout lets a stall last for most of the watchdog's timeout.
	checksPerTimeout = 12
)

// Manager is the service manager that started this process.
type Manager struct {
	log      *slog.Logger
	send     func(state string)
	diskUse  func() int64
	watchdog time.Duration // 0 for none
}

// Connect finds the manager through the environment.
func Connect(log *slog.Logger) *Manager {
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("cannot feed systemd's watchdog", "error", err)
	}
	return &Manager{log: log, watchdog: watchdog, diskUse: blocksTransferred, send: func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("cannot notify systemd", "error", err)
		}
	}}
}

func blocksTransferred() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage)       // it fails only on bad arguments
	return int64(usage.Inblock) + int64(usage.Oublock) //nolint:unconvert // they have 32 bits on ARM
}

// Starting extends the start's timeout for as long as the process reads or writes the
// disk, until ctx ends. So recovery on a slow disk finishes, and a start that hangs does not.
func (m *Manager) Starting(ctx context.Context) {
	last := m.diskUse()
	every(ctx, progressInterval, func() {
		if now := m.diskUse(); now != last {
			last = now
			m.send(fmt.Sprintf("STATUS=Recovering the data directory\nEXTEND_TIMEOUT_USEC=%d",
				startExtension.Microseconds()))
		}
	})
}

// Ready ends a start or a reload. The first line of status shows in `systemctl status`.
func (m *Manager) Ready(status string) {
	status, _, _ = strings.Cut(status, "\n")
	m.send(daemon.SdNotifyReady + "\nSTATUS=" + status)
}

// Reloading begins a reload.
func (m *Manager) Reloading() {
	m.send(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
}

// Stopping begins the shutdown.
func (m *Manager) Stopping() { m.send(daemon.SdNotifyStopping + "\nSTATUS=Stopping") }

// Watch pings the watchdog for as long as alive returns true, until ctx ends.
func (m *Manager) Watch(ctx context.Context, alive func() bool) {
	if m.watchdog == 0 {
		return
	}
	every(ctx, m.watchdog/checksPerTimeout, func() {
		if alive() {
			m.send(daemon.SdNotifyWatchdog)
		} else {
			m.log.Warn("a write to the disk is stuck; systemd restarts the broker if that lasts",
				"watchdog", m.watchdog)
		}
	})
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			do()
		}
	}
}

// Manages reports whether a configuration file is that of the installed service.
func Manages(configFile string) bool {
	_, err := os.Stat("/run/systemd/system") // as sd_booted does
	return configFile == config.SystemFile && err == nil
}
