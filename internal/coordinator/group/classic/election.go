package classic

import "slices"

// accepts reports whether a member with these protocols could work with the present ones.
func (g *group) accepts(protocolType string, protocols []protocol) bool {
	if g.state == empty {
		return protocolType != "" && len(protocols) > 0
	}
	return protocolType == g.protocolType &&
		slices.ContainsFunc(protocols, func(p protocol) bool { return allSupport(g.members, p.name) })
}

func allSupport(members []*member, protocolName string) bool {
	for _, m := range members {
		if _, supported := m.metadata(protocolName); !supported {
			return false
		}
	}
	return true
}

// electProtocol gives each member one vote, for its favourite among the
// protocols that all support. The oldest member's preference breaks a tie.
func electProtocol(members []*member) string {
	var candidates []string
	for _, p := range members[0].protocols {
		if allSupport(members, p.name) {
			candidates = append(candidates, p.name)
		}
	}
	votes := make([]int, len(candidates))
	for _, m := range members {
		for _, p := range m.protocols {
			if i := slices.Index(candidates, p.name); i >= 0 {
				votes[i]++
				break
			}
		}
	}
	return candidates[slices.Index(votes, slices.Max(votes))]
}
