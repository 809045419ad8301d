package tail

import "skerry/internal/base/memory"

// overdraft is the pages beyond a pool's size. They count as held while they are in use,
// so Reserve fails until as many have been written out, and they never join the free ones.
type overdraft struct {
	regions []memory.Region
	blocks  [][]byte // These are the bytes of each page.
	idle    list
}

// Overdraw has n pages ready beside the free ones, for one write that is wider than the pool and cannot be split.
func (p *Pool) Overdraw(n int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n -= p.extra.idle.length; n <= 0 {
		return nil
	}
	region, err := memory.Map(n * int(p.block))
	if err != nil {
		return err
	}
	p.extra.regions = append(p.extra.regions, region)
	for i := range int64(n) {
		p.pages, p.extra.blocks = append(p.pages, page{}), append(p.extra.blocks, region[i*p.block:][:p.block])
		p.push(&p.extra.idle, int32(len(p.pages)-1))
	}
	return nil
}

// recycle takes back a page that has no owner and no pins.
func (p *Pool) recycle(i int32) {
	if int(i) < p.Pages() {
		p.push(&p.free, i)
		return
	}
	p.push(&p.extra.idle, i)
}

// endIdleOverdraft unmaps an overdraft whose pages have all come back. Only the writer may, since it counts on
// the idle pages between Overdraw and its appends.
func (p *Pool) endIdleOverdraft() {
	if p.extra.idle.length > 0 && p.extra.idle.length == len(p.extra.blocks) {
		p.endOverdraft()
	}
}

func (p *Pool) endOverdraft() {
	for _, region := range p.extra.regions {
		region.Unmap()
	}
	p.pages, p.extra = p.pages[:p.Pages()], overdraft{idle: emptyList}
}
