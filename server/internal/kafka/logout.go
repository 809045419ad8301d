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

func (s *saslSession) watchUser() {
	w := &s.watch
	w.exists = s.state.Users.UntilDeleted(s.user)
	w.stop = context.AfterFunc(w.exists, func() {
		s.state.Log.Info("closing a connection of a deleted user", "user", s.user, "client", s.client.Host)
		if !w.altering.Load() {
			s.conn.Abort()
		}
	})
}

func (w *userWatch) deleted() bool { return w.exists != nil && w.exists.Err() != nil }

// serve handles a request that is no part of a login.
func (s *saslSession) serve(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	if header.Key != int16(kmsg.AlterUserSCRAMCredentials) {
		return s.session.handle(ctx, header, body)
	}
	s.watch.altering.Store(true)
	err := s.session.handle(ctx, header, body)
	s.watch.altering.Store(false)
	if err == nil && s.watch.deleted() {
		s.conn.Linger()
		return conn.ErrRefused
	}
	return err
}

// Close ends the watch, and then the session.
func (s *saslSession) Close() error {
	if s.watch.stop != nil {
		s.watch.stop()
	}
	return s.session.Close()
}
