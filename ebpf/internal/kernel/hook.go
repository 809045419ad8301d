package kernel

import (
	"fmt"

	"github.com/cilium/ebpf/btf"
)

// A hook is a program and the tracepoints that it can attach to, newest first.
type hook struct {
	program     string
	tracepoints []tracepoint
}

// A tracepoint is a name and the range of argument counts that a program accepts. Kernels have changed the arguments
// without changing the name, and the count tells those forms apart.
type tracepoint struct {
	name                       string
	argumentsMin, argumentsMax int
}

// find returns the first of the tracepoints that the kernel has.
func (h hook) find(kernel *btf.Spec) (string, error) {
	for _, t := range h.tracepoints {
		if n := arguments(kernel, t.name); n >= t.argumentsMin && n <= t.argumentsMax {
			return t.name, nil
		}
	}
	return "", fmt.Errorf("this kernel has no tracepoint %s in a form that the probe knows", h.tracepoints[0].name)
}

// arguments counts a tracepoint's arguments, and returns zero if there is no such tracepoint.
func arguments(kernel *btf.Spec, name string) int {
	var handler *btf.Typedef
	if kernel.TypeByName("btf_trace_"+name, &handler) != nil {
		return 0
	}
	if pointer, ok := handler.Type.(*btf.Pointer); ok {
		if signature, ok := pointer.Target.(*btf.FuncProto); ok {
			return len(signature.Params) - 1 // the first is the handler's own data
		}
	}
	return 0
}
