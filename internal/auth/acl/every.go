package acl

// AllowsEvery reports whether a subject has a right to every resource of its type, existing or not.
func (p *Policy) AllowsEvery(who Subject, right Right) bool {
	return !p.anyName(right.Resource, func(name string) bool { return !p.Allows(who, right, name) })
}

// anyName tries a name of each sort that the entries tell apart.
func (p *Policy) anyName(resource Resource, holds func(name string) bool) bool {
	// This stands for a name, or the rest of one, that no entry singles out.
	const unnamed = "\x00"
	if holds(unnamed) {
		return true
	}
	for s := range p.entries {
		if s.pattern == Prefixed {
			s.name += unnamed
		}
		if s.resource == resource && holds(s.name) {
			return true
		}
	}
	return false
}
