package memdisk

import "sync"

// Stall holds back every later call of one kind until resume is called. It replaces any Intercept.
func (d *Disk) Stall(kind Kind) (resume func()) {
	stall := make(chan struct{})
	d.Intercept(func(call Call) Fault {
		if call.Kind == kind {
			return Fault{Stall: stall}
		}
		return Fault{}
	})
	return sync.OnceFunc(func() { close(stall) })
}
