package device

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// SectorBytes is the unit of the kernel's counters, whatever the disk's own sectors are.
const SectorBytes = 512

// Counters are a disk's totals since boot.
type Counters struct {
	Read, Write, Flush Operation
	Busy               Milliseconds
}

// Operation counts the completed requests of one kind.
type Operation struct {
	Requests, Sectors uint64
	Time              Milliseconds
}

// Milliseconds is a total that wraps, on a busy disk within days.
type Milliseconds uint32

// Since is the time added since an earlier reading.
func (m Milliseconds) Since(before Milliseconds) time.Duration {
	return time.Duration(m-before) * time.Millisecond
}

// Counters reads the statistics of each disk.
func (s Stack) Counters() ([]Counters, error) {
	counters := make([]Counters, len(s.Disks))
	for i, disk := range s.Disks {
		text, err := os.ReadFile(filepath.Join(disk.dir, "stat"))
		if err != nil {
			return nil, err
		}
		if counters[i], err = parseCounters(string(text)); err != nil {
			return nil, fmt.Errorf("statistics of %s: %w", disk.Name, err)
		}
	}
	return counters, nil
}

// parseCounters follows the kernel's Documentation/block/stat.rst.
func parseCounters(text string) (c Counters, err error) {
	var other uint64
	_, err = fmt.Sscan(text,
		&c.Read.Requests, &other, &c.Read.Sectors, &c.Read.Time,
		&c.Write.Requests, &other, &c.Write.Sectors, &c.Write.Time,
		&other, &c.Busy, &other,
		&other, &other, &other, &other,
		&c.Flush.Requests, &c.Flush.Time)
	return c, err
}
