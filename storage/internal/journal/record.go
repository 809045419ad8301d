package journal

import (
	"encoding/binary"
	"hash/crc32"
)

// HeaderSize is the room that a record needs before its payload.
//
// A record starts a block, and zeros pad it to the end of its last one:
//
//	 0  magic "SKJ" and the format version
//	 4  CRC-32C of bytes 8 to 44, seeded with the journal's salt
//	 8  payload length
//	12  CRC-32C of the payload
//	16  the previous record's header checksum
//	20  boot generation
//	28  sequence number
//	36  the highest sequence number that was durable when this record was sealed
//
// The salt is secret from clients, so that records of theirs cannot pose as ours.
const HeaderSize = 44

const magic = "SKJ\x01"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header struct {
	checksum        uint32
	length          uint32
	payloadChecksum uint32
	previous        uint32
	boot            uint64
	seq             uint64
	durable         uint64
}

// put writes h at the start of record and sets its checksum.
func (h *header) put(record []byte, salt uint32) {
	be := binary.BigEndian
	copy(record, magic)
	be.PutUint32(record[8:], h.length)
	be.PutUint32(record[12:], h.payloadChecksum)
	be.PutUint32(record[16:], h.previous)
	be.PutUint64(record[20:], h.boot)
	be.PutUint64(record[28:], h.seq)
	be.PutUint64(record[36:], h.durable)
	h.checksum = crc32.Update(salt, castagnoli, record[8:HeaderSize])
	be.PutUint32(record[4:], h.checksum)
}

func parseHeader(block []byte, salt uint32) (header, bool) {
	be := binary.BigEndian
	if string(block[:4]) != magic || be.Uint32(block[4:]) != crc32.Update(salt, castagnoli, block[8:HeaderSize]) {
		return header{}, false
	}
	return header{
		checksum:        be.Uint32(block[4:]),
		length:          be.Uint32(block[8:]),
		payloadChecksum: be.Uint32(block[12:]),
		previous:        be.Uint32(block[16:]),
		boot:            be.Uint64(block[20:]),
		seq:             be.Uint64(block[28:]),
		durable:         be.Uint64(block[36:]),
	}, true
}
