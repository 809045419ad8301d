//go:build conformance

package conformance

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"skerry/internal/testkit/launch"
)

const newestJava = "pom-4.4.0.xml"

// compileJava compiles the programs in a folder of clients/ against a pom's jars, and returns their class path.
func compileJava(t *testing.T, folder, pom string) string {
	t.Helper()
	dir, manifest := filepath.Join("clients", folder), clientFile(t, folder, pom)
	jars, err := launch.InstallJars(t.Context(), folder, manifest)
	check(t, err)
	sources, _ := filepath.Glob(dir + "/*.java")
	for _, source := range sources {
		manifest = append(manifest, clientFile(t, folder, filepath.Base(source))...)
	}
	classes, err := launch.Install(t.Context(), folder+"-classes", manifest, func(classes string) error {
		return launch.Run(t.Context(), ".", launch.JDKTool("javac"),
			append([]string{"--release", "17", "-cp", jars, "-d", classes}, sources...)...)
	})
	check(t, err)
	return strings.Join([]string{classes, dir, jars}, ":")
}

// javaProgram prepares a program of clients/java, on the client that a pom names.
func javaProgram(t *testing.T, pom, class string, args ...string) *exec.Cmd {
	t.Helper()
	classPath := compileJava(t, "java", pom) // a first download is not a step of the test
	return launch.Java(stepContext(t), classPath, class, args...)
}

func javaApps(t *testing.T) string {
	t.Helper()
	return compileJava(t, "java-apps", "pom.xml")
}

// A service is a Java program that runs until the test ends it.
type service struct {
	process *os.Process
	running context.Context // done once the process has gone
}

func startService(t *testing.T, class string, args ...string) service {
	t.Helper()
	var log strings.Builder
	cmd := launch.Java(t.Context(), javaApps(t), class, args...)
	cmd.Stdout, cmd.Stderr = &log, &log
	// a killed JVM leaves the unpacked library behind
	cmd.Env = append(os.Environ(), "ROCKSDB_SHAREDLIB_DIR="+t.TempDir())
	check(t, cmd.Start())
	running, exited := context.WithCancel(context.Background())
	go func() {
		defer exited()
		_ = cmd.Wait() // the state is logged below
	}()
	t.Cleanup(func() {
		<-running.Done() // the end of the test's context kills it
		if t.Failed() {
			t.Logf("%s ended with %v; its log:\n%s", class, cmd.ProcessState, lastPart([]byte(log.String())))
		}
	})
	return service{cmd.Process, running}
}

// end signals the service, which must still be running, and waits until it has gone.
func (s service) end(t *testing.T, signal syscall.Signal) {
	t.Helper()
	check(t, s.process.Signal(signal))
	select {
	case <-s.running.Done():
	case <-stepContext(t).Done():
		t.Fatalf("the program outlived the signal %q", signal)
	}
}

// await is like eventually, but gives up as soon as the service has gone.
func (s service) await(t *testing.T, condition func() error) {
	t.Helper()
	eventually(t, func() error {
		err := condition()
		if err != nil && s.running.Err() != nil {
			t.Fatalf("the program ended early: %v", err)
		}
		return err
	})
}
