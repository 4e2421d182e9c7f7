package modeltest

import "slices"

// This file has the rules for what follows a Process or BatchFunc.

// A part is the entries lo to hi-1 of a batch.
type part struct{ lo, hi int }

// endBatch notes how the part that was in the callback has fared, and then retries
// another or lets the batch go.
func (m *model) endBatch(first item, how ending) {
	b := find(m.inCallback(), func(b *batch) bool { return b.given()[0] == first })
	q, p, err := b.queue, b.parts[0], how.err(first)
	for i := p.lo; i < p.hi; i++ {
		if b.errs[i] = err; how == failsSome && (i-p.lo)%2 == 0 {
			b.errs[i] = itemError{b.entries[i].item}
		}
	}
	if b.retries == 0 {
		b.firstErr = err
	}
	b.parts = b.parts[1:]
	if mid := (p.lo + p.hi) / 2; q.Options.IsolateFailures && err != nil && p.hi-p.lo > 1 {
		b.parts = append(b.parts, part{p.lo, mid}, part{mid, p.hi})
	}
	if len(b.parts) > 0 && b.retries < maxRetries(len(b.entries)) && !b.cancelled() {
		b.retries++
		q.stats.Retries++
		return
	}

	m.freeWorker(b)
	if q.Front.isBatcher() {
		m.scatter(b)
	} else {
		m.report(b)
	}
}

// maxRetries returns 4×⌈log₂ n⌉.
func maxRetries(n int) (retries int) {
	for reach := 1; reach < n; reach *= 2 {
		retries += 4
	}
	return retries
}

// scatter gives the outcome of a BatchFunc to the callers who are left.
func (m *model) scatter(b *batch) {
	if b.firstErr != nil && b.deserted() {
		m.note(logged{b.firstErr})
	}
	for i, e := range b.entries {
		if e.call.gone {
			continue
		}
		if b.errs[i] != nil {
			b.queue.stats.Failed++
		}
		m.deliver(e.call, e.item, b.errs[i])
	}
}

// report passes on the errors of Process. Without Fail, the last is logged.
func (m *model) report(b *batch) {
	q := b.queue
	errs := slices.DeleteFunc(slices.Clone(b.errs), func(err error) bool { return err == nil })
	q.stats.Failed += int64(len(errs))
	if q.Fail == absent && len(errs) > 0 {
		m.note(logged{errs[len(errs)-1]})
	}
	for i, e := range b.entries {
		if q.Fail != absent && b.errs[i] != nil {
			m.callFail(q, e.item, b.errs[i])
		}
	}
}

func (m *model) callFail(q *queue, task item, err error) {
	m.note(failCalled{task, err})
	if err := q.Fail.err(task); err != nil {
		m.note(logged{err})
	}
}
