package memdisk

import "io/fs"

// Kind says which method a Call is for.
type Kind string

// The kinds of call. Those from Create on change the disk and count as steps.
const (
	Open         Kind = "open" // without vfs.Create
	List         Kind = "list"
	Read         Kind = "read"   // ReadAt or vfs.OpRead
	Create       Kind = "create" // Open with vfs.Create
	Mkdir        Kind = "mkdir"
	Remove       Kind = "remove"
	Rename       Kind = "rename"
	Sync         Kind = "sync"  // one call for each name
	Write        Kind = "write" // WriteAt or vfs.OpWrite
	WriteDurable Kind = "durable write"
	Allocate     Kind = "allocate"
	Truncate     Kind = "truncate"
)

// Mutates reports whether calls of this kind change the disk.
func (k Kind) Mutates() bool { return k != Open && k != List && k != Read }

// Call describes a call that is about to run.
type Call struct {
	Kind Kind
	// Name is the name that a file was opened by, or the old name in a Rename.
	Name string
	// Offset and Length are the range of a transfer. For Allocate and Truncate,
	// Length is the size asked for.
	Offset, Length int64
}

// Fault is what goes wrong with a call. The zero Fault is nothing.
type Fault struct {
	// Stall holds the call back until the channel is closed or power fails.
	// Other calls overtake it.
	Stall <-chan struct{}
	// Err fails the call. A failed write may land in part. A failed Sync may
	// lose the file's unsynced writes at once, as Linux does, so that a second
	// Sync succeeds without them.
	Err error
	// SkipSync lets a Sync or WriteDurable succeed with nothing made durable.
	SkipSync bool
}

// Intercept has decide choose the fault of every later call; nil ends that.
// It is called from many goroutines and may use the disk, but should leave
// waiting to Fault.Stall. Restart and Reboot do not pass it on.
func (d *Disk) Intercept(decide func(Call) Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = decide
}

// action is the work of a call. It runs under the disk's lock.
type action struct {
	// run does the work, making nothing durable unless maySync is set.
	run func(maySync bool) error
	// fail, if set, does the harm that an injected error leaves behind.
	fail func()
}

// call takes a call that syncs nothing through faults and power cuts.
func (d *Disk) call(c Call, run func() error) error {
	return d.perform(c, action{run: func(bool) error { return run() }})
}

func (d *Disk) perform(c Call, a action) error {
	fault := d.faultFor(c)
	d.stall(fault)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.step(c, fault, a)
}

func (d *Disk) faultFor(c Call) Fault {
	d.mu.Lock()
	decide, stopped := d.intercept, d.stopped
	d.mu.Unlock()
	if decide == nil || stopped != nil {
		return Fault{}
	}
	return decide(c)
}

func (d *Disk) stall(fault Fault) {
	if fault.Stall != nil {
		select {
		case <-fault.Stall:
		case <-d.powerOff:
		}
	}
}

func (d *Disk) step(c Call, fault Fault, a action) error {
	if d.stopped != nil {
		return c.wrap(d.stopped)
	}
	lastStep := false
	if c.Kind.Mutates() {
		d.steps++
		lastStep = d.steps == d.cutAtStep
	}
	err := fault.Err
	if err == nil {
		err = a.run(!fault.SkipSync && !lastStep)
	} else if a.fail != nil {
		a.fail()
	}
	if lastStep {
		d.cut()
		err = ErrPowerCut
	}
	return c.wrap(err)
}

func (c Call) wrap(err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(c.Kind), Path: c.Name, Err: err}
}
