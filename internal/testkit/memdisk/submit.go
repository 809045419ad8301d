package memdisk

import (
	"io"
	"runtime"
	"slices"

	"skerry/internal/base/disk/vfs"
)

// Submit implements vfs.FS. Operations run in a seeded random order, and use
// their buffers only then.
func (d *Disk) Submit(ops ...*vfs.Op) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queued = append(d.queued, ops...)
	d.inFlight = append(d.inFlight, ops...)
	d.unfinished += len(ops)
	if !d.serving {
		d.serving = true
		go d.serve()
	}
}

func (d *Disk) serve() {
	for {
		runtime.Gosched() // lets later submissions arrive and overtake
		op := d.takeAny()
		if op == nil {
			return
		}
		c := describe(op)
		if fault := d.faultFor(c); fault.Stall != nil {
			go d.complete(op, c, fault)
		} else {
			d.complete(op, c, fault)
		}
	}
}

func (d *Disk) takeAny() *vfs.Op {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.queued) == 0 {
		d.serving = false
		return nil
	}
	i := d.random.IntN(len(d.queued))
	op := d.queued[i]
	d.queued = slices.Delete(d.queued, i, i+1)
	return op
}

var kindOfOp = [...]Kind{vfs.OpRead: Read, vfs.OpWrite: Write, vfs.OpWriteDurable: WriteDurable}

func describe(op *vfs.Op) Call {
	c := Call{Kind: kindOfOp[op.Kind], Name: op.File.(*file).name, Offset: op.Offset}
	for _, b := range op.Buffers {
		c.Length += int64(len(b))
	}
	return c
}

func (d *Disk) complete(op *vfs.Op, c Call, fault Fault) {
	d.stall(fault)
	op.Done(d.run(op, c, fault))

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unfinished--; d.unfinished == 0 {
		d.idle.Broadcast()
	}
}

func (d *Disk) run(op *vfs.Op, c Call, fault Fault) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.Index(d.inFlight, op)
	d.inFlight = slices.Delete(d.inFlight, i, i+1)

	f := op.File.(*file)
	if f.disk != d {
		panic("memdisk: " + f.name + " was opened on another disk")
	}
	if op.Kind != vfs.OpRead {
		return d.step(c, fault, f.writeAction(c, op.Buffers))
	}
	return d.step(c, fault, action{run: func(bool) error {
		n, err := f.read(op.Offset, op.Buffers...)
		if err == nil && int64(n) < c.Length {
			return io.ErrUnexpectedEOF
		}
		return err
	}})
}
