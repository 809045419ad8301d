package kafka

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/conn"
)

// userWatch closes a connection when its user is deleted.
type userWatch struct {
	exists context.Context // nil until the first login
	stop   func() bool
	// altering is set during a request that may delete the connection's own user, which must still be answered.
	altering atomic.Bool
}

func (g *guardedSession) watchUser() {
	w := &g.watch
	w.exists = g.Users.UntilDeleted(g.user)
	w.stop = context.AfterFunc(w.exists, func() {
		g.Log.Info("closing a connection of a deleted user", "user", g.user, "client", g.client.Host)
		if !w.altering.Load() {
			g.conn.Abort()
		}
	})
}

func (w *userWatch) deleted() bool { return w.exists != nil && w.exists.Err() != nil }

// serve handles a request that is no part of a login.
func (g *guardedSession) serve(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	if header.Key != int16(kmsg.AlterUserSCRAMCredentials) {
		return g.session.handle(ctx, header, body)
	}
	g.watch.altering.Store(true)
	err := g.session.handle(ctx, header, body)
	g.watch.altering.Store(false)
	if err == nil && g.watch.deleted() {
		g.conn.Linger()
		return conn.ErrRefused
	}
	return err
}

// Close ends the watch, and then the session.
func (g *guardedSession) Close() error {
	if g.watch.stop != nil {
		g.watch.stop()
	}
	return g.session.Close()
}
