// Package identity has the small files at the top of a data directory: the one that says what the directory is,
// with its second copy, and the one that says how far the last start got. It also sets up a new directory.
package identity

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/segment"
)

const (
	// File is where the Identity is stored, as JSON.
	File     = "skerry.json"
	copyFile = File + ".copy"
	// Format is the format that this version writes.
	Format = 2
)

// FileNames lists the package's files.
func FileNames() []string { return []string{File, copyFile, progressFile} }

// Identity is written last of all when a data directory is made. Only its format ever changes.
type Identity struct {
	Format       int    `json:"format"`
	ClusterID    string `json:"cluster_id"`
	BlockBytes   int    `json:"block_bytes"`
	JournalBytes int64  `json:"journal_bytes"`
	JournalSalt  uint32 `json:"journal_salt"`
	// FirstBoot is above 0 in a directory that has an Origin. It is also every log's first leader epoch.
	FirstBoot int32 `json:"first_boot,omitempty"`
	// Checksum covers the fields above: a changed salt would disown the whole journal.
	Checksum uint32 `json:"checksum"`

	// Flawed is the one of the two files that is damaged or missing, if any.
	Flawed string `json:"-"`
	// Outdated are the files that are sound, and name an earlier format.
	Outdated []string `json:"-"`
}

// Layout describes the directory's journal.
func (id Identity) Layout() journal.Layout {
	return journal.Layout{Bytes: id.JournalBytes, Block: id.BlockBytes, Salt: id.JournalSalt}
}

func (id Identity) checksum() uint32 {
	fields := fmt.Append(nil, id.Format, id.ClusterID, id.BlockBytes, id.JournalBytes, id.JournalSalt)
	if id.FirstBoot != 0 {
		fields = fmt.Append(fields, " ", id.FirstBoot)
	}
	return segment.Checksum(0, fields)
}

// InFormat returns the identity as the given format has it.
func (id Identity) InFormat(format int) Identity {
	id.Format = format
	id.Checksum = id.checksum()
	return id
}

// isOfKnownFormat reports whether a file of so many bytes is ours but for its format, where a bit may have flipped.
func (id Identity) isOfKnownFormat(fileBytes int) bool {
	for format := 1; format <= Format; format++ {
		if known := id.InFormat(format); known.Checksum == id.Checksum && len(known.encode()) == fileBytes {
			return true
		}
	}
	return false
}

var errNewer = errors.New("run a newer one")

// Read takes the identity from whichever of its files is sound. It returns fs.ErrNotExist only if both files are
// missing.
func Read(disk vfs.FS) (Identity, error) {
	id, err := readFile(disk, File)
	second, copyErr := readFile(disk, copyFile)
	var outdated []string
	if err == nil && id.Format < Format {
		outdated = append(outdated, File)
	}
	if copyErr == nil && second.Format < Format {
		outdated = append(outdated, copyFile)
	}
	switch {
	case errors.Is(err, errNewer):
		return id, err
	case errors.Is(copyErr, errNewer), errors.Is(err, fs.ErrNotExist) && copyErr != nil:
		return id, copyErr
	case err != nil && copyErr != nil:
		return id, fmt.Errorf("%w, and %s is no better", err, copyFile)
	case err != nil:
		id = second
		id.Flawed = File
	case copyErr != nil:
		id.Flawed = copyFile
	case id.JournalSalt != second.JournalSalt:
		return id, fmt.Errorf("%s and %s are of different data directories: remove the one that was copied here",
			File, copyFile)
	}
	if id.BlockBytes%disk.BlockSize() != 0 {
		return id, fmt.Errorf("%s: the data is in blocks of %d bytes, but this disk needs %d",
			File, id.BlockBytes, disk.BlockSize())
	}
	id.Outdated = outdated
	return id.InFormat(Format), nil
}

// Peek reads the identity of a directory without locking it.
func Peek(dir string) (id Identity, err error) {
	for _, name := range []string{File, copyFile} {
		text, readErr := os.ReadFile(filepath.Join(dir, name))
		if id, err = decode(name, text, readErr); err == nil {
			break
		}
	}
	return id, err
}

func readFile(disk vfs.FS, name string) (Identity, error) {
	text, err := vfs.ReadFile(disk, name)
	return decode(name, text, err)
}

// decode takes the outcome of reading one of the two files.
func decode(name string, text []byte, err error) (Identity, error) {
	var id Identity
	if err == nil {
		err = json.Unmarshal(text, &id)
	}
	switch {
	case id.Format > Format && !id.isOfKnownFormat(len(text)):
		err = fmt.Errorf("the data has format %d, but this version of Skerry reads up to %d: %w",
			id.Format, Format, errNewer)
	case err == nil && id.Checksum != id.checksum():
		err = errors.New("it fails its checksum")
	}
	if err != nil {
		return id, fmt.Errorf("%s: %w", name, err)
	}
	return id, nil
}

// Create sets up a data directory. First is the store's part of its first checkpoint.
func Create(disk vfs.FS, journalBytes int64, origin Origin, first []byte) (Identity, error) {
	if logs, _ := disk.List(segment.LogsDir); len(logs) > 0 {
		return Identity{}, fmt.Errorf(
			"%s is missing, but the directory holds logs: restore that file, or choose an empty directory", File)
	}
	var random [20]byte
	rand.Read(random[:])
	random[0] &= 0x7f // An id that starts with "-" reads as a flag.
	id := Identity{
		Format:       Format,
		ClusterID:    cmp.Or(origin.ClusterID, base64.RawURLEncoding.EncodeToString(random[:16])),
		FirstBoot:    origin.Boot,
		BlockBytes:   disk.BlockSize(),
		JournalBytes: journalBytes,
		JournalSalt:  binary.BigEndian.Uint32(random[16:]),
	}
	id.Checksum = id.checksum()
	if err := checkpoint.Create(disk, id.JournalSalt, checkpoint.Checkpoint{Store: first}); err != nil {
		return Identity{}, fmt.Errorf("%s is missing, and the directory cannot be set up: %w", File, err)
	}
	if err := errors.Join(journal.Create(disk, id.Layout()), disk.Mkdir(segment.LogsDir)); err != nil {
		return id, fmt.Errorf("create the journal of %d MiB: %w", journalBytes>>20, err)
	}
	if err := disk.Sync("."); err != nil {
		return id, err
	}
	if err := id.Publish(disk, File); err != nil {
		return id, err
	}
	return id, id.Publish(disk, copyFile)
}

// Publish atomically replaces one of the two files.
func (id Identity) Publish(disk vfs.FS, name string) error {
	return vfs.Publish(disk, name, id.encode())
}

func (id Identity) encode() []byte {
	text, _ := json.MarshalIndent(id, "", "  ") // None of its types can fail.
	return append(text, '\n')
}
