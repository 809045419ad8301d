// Package service lets a command that root runs act as the broker would: as
// the user who owns the data, and with the secrets of the installed service.
// It also names what the service's sandbox forbids.
package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"skerry/internal/base/textfile"
)

const (
	userName        = "skerry"
	environmentFile = "skerry.env"
)

// An Owner is the user that a data directory belongs to.
type Owner struct {
	Name     string
	uid, gid int
	groups   []int
}

// OwnerOf returns the owner of a path if this process is root and that is someone else, and otherwise nil.
func OwnerOf(path string) *Owner {
	var stat syscall.Stat_t
	if os.Geteuid() != 0 || syscall.Stat(path, &stat) != nil || stat.Uid == 0 {
		return nil
	}
	uid := strconv.Itoa(int(stat.Uid))
	if u, err := user.LookupId(uid); err == nil {
		return ownerFrom(u)
	}
	return &Owner{Name: uid, uid: int(stat.Uid), gid: int(stat.Gid)} // as in a container
}

func ownerFrom(u *user.User) *Owner {
	number := func(id string) int {
		n, _ := strconv.Atoi(id) // on Linux it is one
		return n
	}
	o := &Owner{Name: u.Username, uid: number(u.Uid), gid: number(u.Gid)}
	groups, _ := u.GroupIds() // without them, a file that needs one is reported
	for _, id := range groups {
		o.groups = append(o.groups, number(id))
	}
	return o
}

// Become switches to the owner's user and groups. The process cannot become root again.
func (o *Owner) Become() error {
	if err := errors.Join(syscall.Setgroups(o.groups), syscall.Setgid(o.gid), syscall.Setuid(o.uid)); err != nil {
		return fmt.Errorf("cannot become the user %s: %w", o.Name, err)
	}
	return nil
}

// MakeDataDir makes a missing directory for the service's user, if this process is root and there is that user.
func MakeDataDir(dir string) error {
	u, unknown := user.Lookup(userName)
	if _, err := os.Lstat(dir); unknown == nil && os.Geteuid() == 0 && errors.Is(err, fs.ErrNotExist) {
		o := ownerFrom(u)
		if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.Mkdir(dir, 0o700)); err != nil {
			return err
		}
		return os.Lchown(dir, o.uid, o.gid)
	}
	return nil
}

// LoadEnvironment sets the variables that are not set yet from the file that the
// service's unit takes them from, if that is beside the configuration and may be read.
func LoadEnvironment(configFile string) error {
	values, err := textfile.ReadVariables(filepath.Join(filepath.Dir(configFile), environmentFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	for name, value := range values {
		if _, set := os.LookupEnv(name); !set {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return err
}
