// Package kernel loads the programs of ebpf/c, and reads what they count.
// `make generate` compiles them into the probes_* files here.
package kernel

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"

	"skerry/internal/base/disk/device"
)

// Loader holds the kernel's type information, which is megabytes. Drop it once the probes are loaded.
// It is safe for concurrent use.
type Loader struct {
	spec  *ebpf.CollectionSpec
	cache *btf.Cache
	types *btf.Spec
}

// NewLoader fails if no probe can load here.
func NewLoader() (*Loader, error) {
	if bits.UintSize == 32 {
		return nil, errors.New("the probes need a 64-bit kernel and a 64-bit build of Skerry")
	}
	pid, err := hostPID()
	if errors.Is(err, os.ErrPermission) {
		return nil, errors.New("loading eBPF programs is not permitted; it takes CAP_BPF and CAP_PERFMON")
	} else if err != nil {
		return nil, fmt.Errorf("this kernel does not run eBPF tracing programs: %w", err)
	}
	l := &Loader{cache: btf.NewCache()}
	if l.types, err = l.cache.Kernel(); err != nil {
		return nil, fmt.Errorf("cannot read the kernel's BTF, which takes CONFIG_DEBUG_INFO_BTF: %w", err)
	}
	if l.spec, err = loadC(); err != nil {
		return nil, err
	}
	return l, errors.Join(l.spec.Variables[cVarBroker].Set(pid),
		l.spec.Variables[cVarPageBytes].Set(uint64(os.Getpagesize())))
}

// hostPID has the kernel run a program that returns the caller's process id as
// the probes will see it. In a container, getpid gives another.
func hostPID() (uint32, error) {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:         ebpf.RawTracepoint,
		Instructions: asm.Instructions{asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32), asm.Return()},
	})
	if err != nil {
		return 0, err
	}
	defer program.Close()
	return program.Run(nil)
}

// probe is some programs, attached, and their maps.
type probe struct {
	*ebpf.Collection
	links []io.Closer
}

// load attaches the programs of hooks, in order. A probe's programs and maps
// have names that start with its prefix. sets gives the contents of maps.
func (l *Loader) load(prefix string, hooks []hook, sets map[string][]device.Number) (p probe, err error) {
	spec := l.spec.Copy()
	maps.DeleteFunc(spec.Programs, func(name string, _ *ebpf.ProgramSpec) bool {
		return !strings.HasPrefix(name, prefix)
	})
	maps.DeleteFunc(spec.Maps, func(name string, _ *ebpf.MapSpec) bool {
		return !strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, ".")
	})
	for name, numbers := range sets {
		spec.Maps[name].MaxEntries = uint32(len(numbers))
		for _, number := range numbers {
			spec.Maps[name].Contents = append(spec.Maps[name].Contents, ebpf.MapKV{Key: number, Value: true})
		}
	}
	for _, h := range hooks {
		if spec.Programs[h.program].AttachTo, err = h.find(l.types); err != nil {
			return probe{}, err
		}
	}
	// Naming the types keeps the library from reading those of every kernel module too.
	options := ebpf.CollectionOptions{Cache: l.cache, Programs: ebpf.ProgramOptions{KernelTypes: l.types}}
	if p.Collection, err = ebpf.NewCollectionWithOptions(spec, options); err != nil {
		return probe{}, err
	}
	for _, h := range hooks {
		attached, err := link.AttachTracing(link.TracingOptions{Program: p.Programs[h.program]})
		if err != nil {
			return probe{}, errors.Join(err, p.Close())
		}
		p.links = append(p.links, attached)
	}
	return p, nil
}

// Close detaches the programs.
func (p probe) Close() (err error) {
	for _, attached := range p.links {
		err = errors.Join(err, attached.Close())
	}
	p.Collection.Close()
	return err
}
