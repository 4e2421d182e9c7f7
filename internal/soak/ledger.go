package main

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/batching/batching"
)

// An outcome is what a caller learns of an item.
type outcome int

const (
	scheduled outcome = iota
	answered
	failed
	cancelled
	aborted
	full
	closed
	tooLarge
	invalid
	evicted
	tooLate
	numOutcomes
)

var outcomeNames = [numOutcomes]string{
	"scheduled", "answered", "failed", "cancelled", "aborted", "full", "closed", "too large", "invalid", "evicted", "too late",
}

// A ledger is the callers' account.
type ledger struct {
	calls     int64
	taskUnits int64 // size units that a Queue accepted
	items     [numOutcomes]int64

	// A call that is cancelled or aborted does not learn what became of each item.
	// At least one had that outcome; these are the others.
	unsure [numOutcomes]int64
}

func (l *ledger) add(other *ledger) {
	l.calls += other.calls
	l.taskUnits += other.taskUnits
	for o := range numOutcomes {
		l.items[o] += other.items[o]
		l.unsure[o] += other.unsure[o]
	}
}

func (l *ledger) sum(outcomes ...outcome) (n int64) {
	for _, o := range outcomes {
		n += l.items[o]
	}
	return n
}

func (l *ledger) String() string {
	var parts []string
	for o, n := range l.items {
		parts = append(parts, fmt.Sprint(n, " ", outcomeNames[o]))
	}
	return strings.Join(parts, ", ")
}

// served is the callbacks' account.
type served struct {
	batches, splits byFate
	items, size     atomic.Int64
	taskUnits       atomic.Int64 // size units that reached Process, or went to Fail instead
	failsDue, fails atomic.Int64 // calls of Fail, but for those below

	dropped [numOutcomes]atomic.Int64 // calls of Fail for work that was evicted or too late
}

func (s *served) String() string {
	return fmt.Sprintf("batches: %v; splits: %v; %d calls of Fail, and %d for dropped work", &s.batches, &s.splits,
		s.fails.Load(), s.dropped[evicted].Load()+s.dropped[tooLate].Load())
}

type byFate [numFates]atomic.Int64

func (b *byFate) total() (n int64) {
	for f := range b {
		n += b[f].Load()
	}
	return n
}

func (b *byFate) String() string {
	return fmt.Sprintf("%d (%d errors, %d panics, %d Goexits)", b.total(),
		b[fails].Load()+b[failsSome].Load()+b[miscounts].Load(), b[panics].Load(), b[exits].Load())
}

// reconcile compares the three accounts of a pool that has drained.
//
// The records have shown that no unit ran twice or after a refusal, so if as many
// ran as were accepted, none was lost.
func reconcile(seen *ledger, did *served, st batching.Stats) error {
	var errs []error
	within := func(what string, got, least, slack int64) {
		if got < least || got > least+slack {
			errs = append(errs, fmt.Errorf("%s: %d, but should be from %d to %d", what, got, least, least+slack))
		}
	}
	equal := func(what string, got, want int64) {
		if got != want {
			errs = append(errs, fmt.Errorf("%s: %d, but should be %d", what, got, want))
		}
	}

	equal("units of tasks that ran", did.taskUnits.Load(), seen.taskUnits)
	equal("calls of Fail", did.fails.Load(), did.failsDue.Load())

	equal("Stats.Batches", st.Batches.Total(), did.batches.total())
	equal("Stats.Items", st.Items, did.items.Load())
	equal("Stats.Size", st.Size, did.size.Load())
	equal("Stats.Enqueued + Waiting + Running", int64(st.Enqueued+st.Waiting+st.Running), 0)

	equal("Stats.Accepted + Refused", st.Accepted+st.Refused.Total(),
		seen.sum(scheduled, answered, failed, cancelled, aborted, full, closed, tooLarge, invalid, evicted, tooLate))
	equal("Stats.Refused.Full", st.Refused.Full, seen.items[full])
	equal("Stats.Refused.TooLarge", st.Refused.TooLarge, seen.items[tooLarge])
	equal("Stats.Refused.Invalid", st.Refused.Invalid, seen.items[invalid])
	equal("Stats.Refused.Nested", st.Refused.Nested, 0)
	within("Stats.Refused.Closed", st.Refused.Closed, seen.items[closed], seen.unsure[aborted])

	// Nobody hears of a dropped item whose call ends as a whole, nor of a dropped piece
	// whose lazy split fails.
	unheard := seen.unsure[cancelled] + seen.unsure[aborted] + (did.splits.total()-did.splits[succeeds].Load())*maxUnits
	within("Stats.Evicted", st.Evicted, seen.items[evicted]+did.dropped[evicted].Load(), unheard)
	within("Stats.Expired + Refused.TooLate", st.Expired+st.Refused.TooLate, seen.items[tooLate]+did.dropped[tooLate].Load(), unheard)

	// The unsure items that Stats does not count as cancelled or aborted were
	// answered before their call ended, and so are among those that ran or were dropped.
	unseen := did.items.Load() + st.Evicted + st.Expired - seen.sum(answered, failed)
	unsure := min(seen.unsure[cancelled], unseen)
	within("Stats.Cancelled + Refused.Cancelled", st.Cancelled+st.Refused.Cancelled, seen.items[cancelled]-unsure, unsure)
	within("Stats.Failed + Refused.Closed", st.Failed+st.Refused.Closed,
		did.fails.Load()+seen.sum(failed, closed, aborted)-seen.unsure[aborted], seen.unsure[aborted]+unsure)
	return errors.Join(errs...)
}
