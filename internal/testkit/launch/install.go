package launch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Install returns the folder of the cache that holds what manifest pins. The
// first call for a manifest runs fill on the empty folder, while calls in
// other processes wait. The cache is $SKERRY_CACHE, or the module's .cache.
func Install(ctx context.Context, name string, manifest []byte, fill func(dir string) error) (string, error) {
	cache, err := cacheDir(ctx)
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(manifest)
	dir := filepath.Join(cache, fmt.Sprintf("%s-%x", name, digest[:6]))
	err = withLock(dir+".lock", func() error {
		marker := filepath.Join(dir, ".installed")
		if _, err := os.Stat(marker); err == nil {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil { // what an interrupted install left
			return err
		}
		if err := os.Mkdir(dir, 0o750); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.WriteFile(marker, nil, 0o600)
	})
	if err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, nil
}

// InstallJars installs the dependencies in a Maven pom and returns their class path.
func InstallJars(ctx context.Context, name string, pom []byte) (string, error) {
	dir, err := Install(ctx, name, pom, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), pom, 0o600); err != nil {
			return err
		}
		// Two Mavens must not download into one repository at once.
		return withLock(filepath.Join(dir, "..", "maven.lock"), func() error {
			return Run(ctx, dir, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies",
				"-DoutputDirectory=libs")
		})
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "libs", "*"), nil
}

// Run runs a program in dir. If it fails, the error holds what it printed.
func Run(ctx context.Context, dir, name string, args ...string) error {
	cmd := Command(ctx, name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func cacheDir(ctx context.Context) (string, error) {
	if dir := os.Getenv("SKERRY_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	root, err := moduleRoot(ctx)
	return filepath.Join(root, ".cache"), err
}

func moduleRoot(ctx context.Context) (string, error) {
	dir, err := Command(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "skerry").Output()
	if err != nil {
		return "", fmt.Errorf("find Skerry's source tree from the working directory: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}

// withLock calls f while it holds an exclusive lock on the file at path.
func withLock(path string, f func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	lock, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	return f()
}
