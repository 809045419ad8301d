package extent

// Replacement puts other extents in the place of some of a stream's.
type Replacement struct {
	// Faulty reports whether bytes from..to of the stream may have an extent to replace.
	Faulty func(from, to int64) bool
	// Blamed reports whether the extent at bytes from..to must be replaced.
	Blamed func(e Extent, from, to int64) bool
	// With returns new extents for bytes from..to, or none if they cannot be had.
	With func(from, to int64) (List, error)
	// Load returns no list and no error for a page that is lost.
	Load  Load
	Store Store
	// Release is called for each extent that is no longer used, except the extents in a lost page.
	Release func(Extent)
}

// Apply returns the list, which begins at a position of the stream, with its replacements.
func (r *Replacement) Apply(l List, start int64) (replaced List, changed bool, err error) {
	for _, e := range l {
		var fresh List
		if r.Faulty(start, start+e.Span) {
			if fresh, err = r.replace(e, start, start+e.Span); err != nil {
				return nil, false, err
			}
		}
		start += e.Span
		if len(fresh) == 0 {
			replaced = append(replaced, e)
			continue
		}
		r.Release(e)
		replaced, changed = append(replaced, fresh...), true
	}
	return replaced, changed, nil
}

func (r *Replacement) replace(e Extent, from, to int64) (fresh List, err error) {
	var inner List
	if e.Kind == Page {
		if inner, err = r.Load(e); err != nil {
			return nil, err
		}
	}
	blamed := r.Blamed(e, from, to)
	if len(inner) == 0 {
		if !blamed {
			return nil, nil
		}
		return r.With(from, to)
	}
	// A page that the bucket has lost may still be in memory.
	inner, changed, err := r.Apply(inner, from)
	if err != nil || !changed && !blamed {
		return nil, err
	}
	return List{inner.toPage(r.Store)}, nil
}
