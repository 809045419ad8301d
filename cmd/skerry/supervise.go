package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"skerry/cmd/skerry/internal/display"
	"skerry/cmd/skerry/internal/systemd"
	"skerry/server"
)

// supervise runs a broker until ctx ends or storage fails. It reloads on SIGHUP, and keeps systemd informed.
func supervise(ctx context.Context, options server.Options) error {
	// The signal handler comes first, since a SIGHUP during recovery would otherwise end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	log := options.Logger
	manager := systemd.Connect(log)

	started := inBackground(manager.Starting)
	broker, err := server.Start(options)
	started()
	if err != nil {
		return err
	}
	manager.Ready("Serving on " + broker.Addr())
	stopWatching := inBackground(func(ctx context.Context) { manager.Watch(ctx, broker.Alive) })
	for {
		select {
		case <-hangups:
			manager.Reloading()
			manager.Ready(reload(broker, log))
			continue
		case <-ctx.Done():
			log.Info("stopping", "cause", context.Cause(ctx))
		case <-broker.Failed():
		}
		manager.Stopping()
		stopWatching()
		return broker.Close()
	}
}

// reload returns the status to show afterwards.
func reload(broker *server.Broker, log *slog.Logger) string {
	if err := broker.Reload(); err != nil {
		log.Error("cannot reload; keeping the old configuration", "error", err)
		return "Kept the old configuration: " + display.Text(err.Error())
	}
	return "Serving on " + broker.Addr()
}

// inBackground runs work until the function that it returns is called.
func inBackground(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() { cancel(); running.Wait() }
}
