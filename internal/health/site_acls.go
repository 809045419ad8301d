package health

import "strings"

// ClosedListeners are those that a read-only broker keeps closed, so as not to get round its site's ACLs.
type ClosedListeners struct {
	Addresses []string `json:"addresses"`
	Reason    string   `json:"reason"`
}

// OpenListenersAdvice says how a read-only broker can serve the network.
const OpenListenersAdvice = "Turn on this broker's own ACLs, without allow.everyone.if.no.acl.found, " +
	"or listen on loopback, or add --ignore-site-acls."

func closedListeners(f *Facts) []Finding {
	if f.Tiering == nil || f.Tiering.ClosedListeners == nil {
		return nil
	}
	closed := f.Tiering.ClosedListeners
	return []Finding{{
		Rule: "listener-closed", Subject: strings.Join(closed.Addresses, ", "), Severity: Critical,
		What:     "This read-only broker refuses clients on the listeners that are open to the network",
		Evidence: []string{"They would read without the site's ACLs, and " + closed.Reason + "."},
		Advice:   OpenListenersAdvice,
	}}
}
