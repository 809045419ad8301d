package admin

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"skerry/internal/auth/acl"
	"skerry/internal/auth/audit"
	"skerry/internal/auth/sasl"
	"skerry/internal/broker"
	"skerry/internal/config"
	"skerry/server/internal/conn"
)

// guard puts the login, or the check of the Host header, in front of the routes.
type guard struct {
	routes  http.Handler
	state   *broker.State
	actions map[string]Action // says which routes change the broker
	users   *atomic.Pointer[[]string]
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	users := *g.users.Load()
	switch {
	case len(users) == 0 && !config.IsLoopbackHost((&url.URL{Host: r.Host}).Hostname()):
		// Any web page can point a name of its own at 127.0.0.1, and then read the answers.
		http.Error(w, "without a login, the admin port answers only as localhost; set login under [admin]",
			http.StatusForbidden)
	case g.actions[r.URL.Path].Changes:
		g.serveChange(w, r, users)
	case len(users) == 0:
		g.routes.ServeHTTP(w, r)
	case r.URL.Path == "/healthz", r.URL.Path == "/readyz":
		// Idle clients that never log in could otherwise hold every connection that the port allows.
		w.Header().Set("Connection", "close")
		g.routes.ServeHTTP(w, r)
	case g.logIn(r, users):
		g.serveUser(w, r)
	default:
		askForLogin(w, "log in as one of the users under [admin] login")
	}
}

// serveChange lets only an administrator change the broker, as Kafka's port does.
func (g *guard) serveChange(w http.ResponseWriter, r *http.Request, users []string) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	who := acl.Subject{Principal: broker.Anonymous, Addr: from.Addr().Unmap().WithZone("")}
	serve := g.routes.ServeHTTP
	if len(users) > 0 || !g.state.IsAdministrator(who) {
		if !g.logIn(r, users) {
			askForLogin(w, "log in as a super user")
			return
		}
		user, _, _ := r.BasicAuth()
		who.Principal, serve = "User:"+user, g.serveUser
	}
	if !g.state.IsAdministrator(who) {
		http.Error(w, "only a super user, or one who may alter the cluster, can do this", http.StatusForbidden)
		return
	}
	serve(w, r)
}

// serveUser serves a request that has logged in, and ends it if its user is deleted meanwhile.
func (g *guard) serveUser(w http.ResponseWriter, r *http.Request) {
	user, _, _ := r.BasicAuth()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(g.state.Users.UntilDeleted(user), cancel)()
	g.routes.ServeHTTP(w, r.WithContext(ctx))
}

func askForLogin(w http.ResponseWriter, message string) {
	w.Header().Set("Connection", "close")
	w.Header().Set("WWW-Authenticate", `Basic realm="Skerry", charset="UTF-8"`)
	http.Error(w, message, http.StatusUnauthorized)
}

// logIn accepts any of the broker's users if the list is empty.
func (g *guard) logIn(r *http.Request, users []string) bool {
	user, password, given := r.BasicAuth()
	if !given {
		return false // a browser's first request has no password
	}
	ctx, cancel := context.WithTimeout(r.Context(), conn.LoginLimit)
	defer cancel()
	began := time.Now()
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	err := g.state.Verifier.CheckPassword(ctx, host, user, password)
	if err == nil && len(users) > 0 && !slices.Contains(users, user) {
		err = errors.New("the user is not under [admin] login")
	}
	if err == nil {
		g.state.Logins.Succeeded(audit.Admin)
		return true
	}
	g.state.Logins.Failed(audit.Admin, host, user, err)
	sasl.SlowFailure(ctx, began, g.state.Settings().FailedLoginDelay)
	return false
}
