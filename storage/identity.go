package storage

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"skerry/internal/vfs"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/journal"
)

const (
	identityFile  = "skerry.json"
	logsDir       = "logs"
	formatVersion = 1
)

// Names lists what a Store keeps at the top of its directory.
func Names() []string {
	return []string{identityFile, reserveFile, lastReserveFile, logsDir, checkpoint.Dir, path.Dir(journal.Names()[0])}
}

// identity is written once, last of all, when a data directory is made.
type identity struct {
	Format       int    `json:"format"`
	ClusterID    string `json:"cluster_id"`
	BlockBytes   int    `json:"block_bytes"`
	JournalBytes int64  `json:"journal_bytes"`
	JournalSalt  uint32 `json:"journal_salt"`
	// FirstBoot is above 0 in a directory that has an Origin. It is also every log's first leader epoch.
	FirstBoot int32 `json:"first_boot,omitempty"`
	// Checksum covers the fields above: a changed salt would disown the whole journal.
	Checksum uint32 `json:"checksum"`
}

func (id identity) layout() journal.Layout {
	return journal.Layout{Bytes: id.JournalBytes, Block: id.BlockBytes, Salt: id.JournalSalt}
}

func (id identity) checksum() uint32 {
	fields := fmt.Append(nil, id.Format, id.ClusterID, id.BlockBytes, id.JournalBytes, id.JournalSalt)
	if id.FirstBoot != 0 {
		fields = fmt.Append(fields, " ", id.FirstBoot)
	}
	return extendChecksum(0, fields)
}

func loadIdentity(options Options) (identity, error) {
	disk := options.FS
	text, err := vfs.ReadFile(disk, identityFile)
	if errors.Is(err, fs.ErrNotExist) {
		return createDirectory(disk, cmp.Or(options.JournalBytes, journalBytesFor(options)), options.Origin)
	}
	var id identity
	if err == nil {
		err = json.Unmarshal(text, &id)
	}
	switch {
	case id.Format > formatVersion:
		err = fmt.Errorf("the data has format %d, but this version of Skerry reads up to %d: run a newer one", id.Format, formatVersion)
	case err != nil:
	case id.Checksum != id.checksum():
		err = errors.New("it fails its checksum")
	case id.BlockBytes%disk.BlockSize() != 0:
		err = fmt.Errorf("the data is in blocks of %d bytes, but this disk needs %d", id.BlockBytes, disk.BlockSize())
	}
	if err != nil {
		return id, fmt.Errorf("%s: %w", identityFile, err)
	}
	return id, nil
}

func createDirectory(disk vfs.FS, journalBytes int64, origin Origin) (identity, error) {
	if logs, _ := disk.List(logsDir); len(logs) > 0 {
		return identity{}, fmt.Errorf("%s is missing, but the directory holds logs: restore that file, or choose an empty directory", identityFile)
	}
	first := storeState{journal: journal.State{Boot: uint64(origin.Boot)}, clean: true}
	if err := checkpoint.Create(disk, checkpoint.Checkpoint{Store: first.encode()}); err != nil {
		return identity{}, fmt.Errorf("%s is missing, and the directory cannot be set up: %w", identityFile, err)
	}
	var random [20]byte
	rand.Read(random[:])
	random[0] &= 0x7f // an id that starts with "-" reads as a flag
	id := identity{
		Format:       formatVersion,
		ClusterID:    cmp.Or(origin.ClusterID, base64.RawURLEncoding.EncodeToString(random[:16])),
		FirstBoot:    origin.Boot,
		BlockBytes:   disk.BlockSize(),
		JournalBytes: journalBytes,
		JournalSalt:  binary.BigEndian.Uint32(random[16:]),
	}
	id.Checksum = id.checksum()
	text, err := json.MarshalIndent(id, "", "  ")
	if err := errors.Join(err, journal.Create(disk, id.layout()), disk.Mkdir(logsDir)); err != nil {
		return id, fmt.Errorf("create the journal of %d MiB: %w", journalBytes>>20, err)
	}
	if err := disk.Sync("."); err != nil {
		return id, err
	}
	return id, vfs.Publish(disk, identityFile, append(text, '\n'))
}
