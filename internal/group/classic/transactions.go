package classic

import "github.com/twmb/franz-go/pkg/kerr"

// AdmitTransactionalCommit is AdmitCommit for offsets in a transaction. Their
// producer need not name a member, and a rebalance does not hold them up.
func (m *Machine) AdmitTransactionalCommit(from Sender) error {
	g := m.groups[from.Group]
	switch {
	case len(from.Group) > MaxNameBytes:
		return kerr.InvalidGroupID
	case from.Generation < 0 && (g == nil || g.state == empty || from.MemberID == "" && from.InstanceID == nil):
		return nil
	case g == nil:
		return kerr.GroupIDNotFound
	}
	if _, err := g.identifyAt(from.Generation, from.MemberID, from.InstanceID); err != nil {
		return err
	}
	return nil
}
