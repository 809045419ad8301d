package host

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Describe names the processor, the memory and the kernel.
func Describe() string {
	model, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH // arm64 kernels give no name
	}
	var (
		info unix.Sysinfo_t
		name unix.Utsname
	)
	_, _ = unix.Sysinfo(&info), unix.Uname(&name) // both fail only on a bad pointer
	return fmt.Sprintf("%d cores (%s), %.0f GiB of memory, Linux %s",
		runtime.NumCPU(), model, float64(info.Totalram)*float64(info.Unit)/(1<<30),
		unix.ByteSliceToString(name.Release[:]))
}
