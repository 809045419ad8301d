package extent

// Truncate returns the start of a stream, up to a position at which an extent begins.
// Release is told of each extent that is no longer used, pages included.
func (l List) Truncate(position int64, load Load, release func(Extent)) (kept List, err error) {
	var start int64
	for _, e := range l {
		if start+e.Span <= position {
			kept, start = append(kept, e), start+e.Span
			continue
		}
		if e.Kind == Page {
			inner, err := load(e)
			if err == nil {
				inner, err = inner.Truncate(position-start, load, release)
			}
			if err != nil {
				return nil, err
			}
			kept = append(kept, inner...)
		}
		release(e)
		start += e.Span
	}
	return kept, nil
}
