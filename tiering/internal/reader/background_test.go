package reader

import (
	"testing"
	"testing/synctest"
	"time"
)

type wakeUps chan struct{}

func (w wakeUps) Wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// fetch asks once for a read that takes all the room, and counts its downloads.
func fetch(rs *backgroundReads, position int64, waker wakeUps, downloads *int) (arrived bool) {
	want := request{position: position, size: backgroundBytes}
	if known, err := rs.collect(want, nil, waker); known {
		return err == nil
	}
	_ = rs.start(want, waker, func([]byte) error { *downloads++; return nil })
	synctest.Wait()
	return false
}

func TestAResultThatNobodyCollectsGivesWayToAReaderThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rs backgroundReads
		defer rs.close()
		downloads, waker, began := 0, make(wakeUps, 1), time.Now()
		fetch(&rs, 0, make(wakeUps, 1), &downloads)
		for !fetch(&rs, 1, waker, &downloads) {
			<-waker
		}
		if waited := time.Since(began); waited > time.Second {
			t.Errorf("it waited %v of simulated time for a reader that had left", waited)
		}
	})
}

func TestASlowReaderDoesNotDisplaceItsOwnResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rs backgroundReads
		defer rs.close()
		downloads, waker := 0, make(wakeUps, 1)
		fetch(&rs, 0, waker, &downloads)
		fetch(&rs, 1, waker, &downloads)
		time.Sleep(10 * time.Second)
		fetch(&rs, 1, waker, &downloads)
		if !fetch(&rs, 0, waker, &downloads) || downloads != 1 {
			t.Errorf("its result was lost, after %d downloads", downloads)
		}
	})
}
