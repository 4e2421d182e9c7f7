package modeltest

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/batching/batching"
)

// This file has the rules for when a queue has a batch to run, and what is in it.

// An offer is what a group would say of its next batch.
type offer struct {
	group    kind
	priority batching.Priority // its highest
	opened   time.Duration
	reason   batching.Reason // ReasonBackpressure if it has none of its own
}

// offer judges the first batches of a group's priorities as one. It returns false
// if the highest waits for Split.
func (q *queue) offer(group kind, now time.Duration) (offer, bool) {
	kinds := q.kindsIn(group)
	o := offer{group: group, priority: kinds[0].priority, opened: now}
	var (
		items             []item
		followed, flushed bool
	)
	for i, k := range kinds {
		switch batches := q.batchesOf(k); {
		case !batches[0].awaitsEagerSplit():
			items, o.opened = append(items, batches[0].items()...), min(o.opened, batches[0].opened)
			followed, flushed = followed || len(batches) > 1, flushed || batches[0].flushed
		case i == 0:
			return o, false
		}
	}
	switch {
	case followed || q.isFull(items):
		o.reason = batching.ReasonFull
	case now-o.opened >= q.Options.BatchTimeout:
		o.reason = batching.ReasonTimeout
	case flushed:
		o.reason = batching.ReasonFlush
	case q.closed:
		o.reason = batching.ReasonClosing
	default:
		o.reason = batching.ReasonBackpressure
	}
	return o, true
}

// ready returns the offer whose turn it is: of those that have a reason, the highest.
// If none has, a caller who waits for room sends off the oldest.
func (q *queue) ready(now time.Duration) (offer, bool) {
	var offers []offer
	for _, group := range q.turns {
		if o, ok := q.offer(group, now); ok {
			offers = append(offers, o)
		}
	}
	switch due := filter(offers, func(o offer) bool { return o.reason != batching.ReasonBackpressure }); {
	case len(due) > 0:
		return slices.MaxFunc(due, func(a, b offer) int { return cmp.Compare(a.priority, b.priority) }), true
	case len(offers) > 0 && len(q.line) > 0:
		return slices.MinFunc(offers, func(a, b offer) int { return cmp.Compare(a.opened, b.opened) }), true
	default:
		return offer{}, false
	}
}

// take takes the next batch out of a queue that is ready.
func (q *queue) take(now time.Duration) *batch {
	o, _ := q.ready(now)
	b := &batch{queue: q, opened: now, reason: o.reason, started: now}
	b.entries = q.choose(o.group, math.MaxInt)
	if q.Options.Rounding == batching.CutDown {
		b.entries = q.choose(o.group, q.roundDown(q.rows(b.items())))
	}
	taken := func(e entry) bool { return slices.Contains(b.entries, e) }
	for _, from := range q.batches {
		if slices.ContainsFunc(from.entries, taken) {
			from.isRest, b.opened = true, min(b.opened, from.opened)
		}
	}
	q.turns = append(without(q.turns, o.group), o.group)
	q.remove(taken)
	return b
}

// choose returns the entries of a group's next batch. That is its first as it was
// formed, where nothing speaks against it. Otherwise each priority gives entries in
// order until one does not fit; the very first always does.
func (q *queue) choose(group kind, maxRows int) []entry {
	kinds := q.kindsIn(group)
	within := func(items []item) bool { return q.holds(items) && q.rows(items) <= maxRows }
	if first := q.batchesOf(kinds[0])[0]; len(kinds) == 1 && !first.isRest && within(first.items()) {
		return slices.Clone(first.entries)
	}
	var chosen batch
	for _, k := range kinds {
		for _, e := range q.freeEntries(k) {
			if len(chosen.entries) > 0 && !within(append(chosen.items(), e.item)) {
				break
			}
			chosen.entries = append(chosen.entries, e)
		}
	}
	return chosen.entries
}

// freeEntries returns the entries of a kind, up to the first batch that waits for
// Split.
func (q *queue) freeEntries(k kind) (entries []entry) {
	for _, b := range q.batchesOf(k) {
		if b.awaitsEagerSplit() {
			break
		}
		entries = append(entries, b.entries...)
	}
	return entries
}
