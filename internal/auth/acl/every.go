package acl

// AllowsEvery reports whether a subject has a right to every resource of its type, existing or not.
func (p *Policy) AllowsEvery(who Subject, right Right) bool {
	return !p.anyName(right.Resource, func(name string) bool { return !p.Allows(who, right, name) })
}

// anyName reports whether holds is true for any name. It tries one name of each class that the entries tell apart.
func (p *Policy) anyName(resource Resource, holds func(name string) bool) bool {
	// unnamed stands for a name, or a suffix, that no entry mentions.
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
