package settings

import "maps"

// WithIDOf returns b with the node id of a running broker, which clients have been told and cannot change.
func (b *Broker) WithIDOf(running *Broker) *Broker {
	kept := *b
	kept.Tiered = running.Tiered // which also takes a restart
	kept.NodeID, kept.static = running.NodeID, maps.Clone(b.static)
	for _, name := range []string{"node.id", "broker.id"} {
		kept.static[name] = running.static[name]
	}
	return &kept
}
