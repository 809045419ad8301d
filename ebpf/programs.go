package ebpf

import "errors"

type programs struct{}

func (p *Probes) load(error) { p.miss(errors.New("this build has no eBPF programs"), All()...) }

func (*programs) read(*Snapshot) {}

func (*programs) close() error { return nil }
