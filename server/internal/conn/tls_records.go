package conn

import "encoding/binary"

// recordCounter follows the TLS records in what has been read from a socket.
type recordCounter struct {
	header [5]byte // type, version and length
	seen   int     // of the record in progress, with its header
}

func (r *recordCounter) pass(data []byte) {
	for len(data) > 0 {
		if r.seen < len(r.header) {
			n := copy(r.header[r.seen:], data)
			r.seen, data = r.seen+n, data[n:]
			if r.seen < len(r.header) {
				return
			}
		}
		size := len(r.header) + int(binary.BigEndian.Uint16(r.header[3:]))
		n := min(size-r.seen, len(data))
		r.seen, data = (r.seen+n)%size, data[n:]
	}
}
