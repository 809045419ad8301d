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

	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/reserve"
)

const (
	identityFile  = "skerry.json"
	identityCopy  = identityFile + ".copy"
	logsDir       = "logs"
	formatVersion = 2
)

// TopLevelNames lists what a Store keeps at the top of its directory.
func TopLevelNames() []string {
	return []string{
		identityFile, identityCopy, witnessFile, damagedDir, reserve.File, reserve.LastFile, logsDir, checkpoint.Dir,
		path.Dir(journal.Names()[0]),
	}
}

// identity is written last of all when a data directory is made. Only its format ever changes.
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

	flawed   string   // the one of its two files that is damaged or missing
	outdated []string // those that are sound, and name an earlier format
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

// inFormat returns the identity as the given format has it.
func (id identity) inFormat(format int) identity {
	id.Format = format
	id.Checksum = id.checksum()
	return id
}

// isOfKnownFormat reports whether a file of so many bytes is ours but for its format, where a bit may have flipped.
func (id identity) isOfKnownFormat(fileBytes int) bool {
	for format := 1; format <= formatVersion; format++ {
		if known := id.inFormat(format); known.Checksum == id.Checksum && len(known.encode()) == fileBytes {
			return true
		}
	}
	return false
}

var errNewer = errors.New("run a newer one")

func loadIdentity(options Options) (identity, error) {
	id, err := readIdentities(options.FS)
	if errors.Is(err, fs.ErrNotExist) {
		return createDirectory(options.FS, cmp.Or(options.JournalBytes, journalBytesFor(options)), options.Origin)
	}
	return id, err
}

// readIdentities returns fs.ErrNotExist only if both files are missing.
func readIdentities(disk vfs.FS) (identity, error) {
	id, err := readIdentity(disk, identityFile)
	second, copyErr := readIdentity(disk, identityCopy)
	var outdated []string
	if err == nil && id.Format < formatVersion {
		outdated = append(outdated, identityFile)
	}
	if copyErr == nil && second.Format < formatVersion {
		outdated = append(outdated, identityCopy)
	}
	switch {
	case errors.Is(err, errNewer):
		return id, err
	case errors.Is(copyErr, errNewer), errors.Is(err, fs.ErrNotExist) && copyErr != nil:
		return id, copyErr
	case err != nil && copyErr != nil:
		return id, fmt.Errorf("%w, and %s is no better", err, identityCopy)
	case err != nil:
		id = second
		id.flawed = identityFile
	case copyErr != nil:
		id.flawed = identityCopy
	case id.JournalSalt != second.JournalSalt:
		return id, fmt.Errorf("%s and %s are of different data directories: remove the one that was copied here",
			identityFile, identityCopy)
	}
	if id.BlockBytes%disk.BlockSize() != 0 {
		return id, fmt.Errorf("%s: the data is in blocks of %d bytes, but this disk needs %d", identityFile, id.BlockBytes, disk.BlockSize())
	}
	id.outdated = outdated
	return id.inFormat(formatVersion), nil
}

func readIdentity(disk vfs.FS, name string) (id identity, err error) {
	text, err := vfs.ReadFile(disk, name)
	if err == nil {
		err = json.Unmarshal(text, &id)
	}
	switch {
	case id.Format > formatVersion && !id.isOfKnownFormat(len(text)):
		err = fmt.Errorf("the data has format %d, but this version of Skerry reads up to %d: %w", id.Format, formatVersion, errNewer)
	case err == nil && id.Checksum != id.checksum():
		err = errors.New("it fails its checksum")
	}
	if err != nil {
		return id, fmt.Errorf("%s: %w", name, err)
	}
	return id, nil
}

func createDirectory(disk vfs.FS, journalBytes int64, origin Origin) (identity, error) {
	if logs, _ := disk.List(logsDir); len(logs) > 0 {
		return identity{}, fmt.Errorf("%s is missing, but the directory holds logs: restore that file, or choose an empty directory", identityFile)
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
	first := storeState{journal: journal.State{Boot: uint64(origin.Boot)}, clean: true}
	if err := checkpoint.Create(disk, id.JournalSalt, checkpoint.Checkpoint{Store: first.encode()}); err != nil {
		return identity{}, fmt.Errorf("%s is missing, and the directory cannot be set up: %w", identityFile, err)
	}
	if err := errors.Join(journal.Create(disk, id.layout()), disk.Mkdir(logsDir)); err != nil {
		return id, fmt.Errorf("create the journal of %d MiB: %w", journalBytes>>20, err)
	}
	if err := disk.Sync("."); err != nil {
		return id, err
	}
	if err := id.publish(disk, identityFile); err != nil {
		return id, err
	}
	return id, id.publish(disk, identityCopy)
}

func (id identity) publish(disk vfs.FS, name string) error {
	return vfs.Publish(disk, name, id.encode())
}

func (id identity) encode() []byte {
	text, _ := json.MarshalIndent(id, "", "  ") // none of its types can fail
	return append(text, '\n')
}
