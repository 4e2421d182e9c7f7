package modeltest

import "github.com/batching/batching"

// reconfigure only replaces the options. The other rules read them anew each time.
func (m *model) reconfigure(st reconfigure) {
	var err error
	switch q := m.queues[st.Queue]; {
	case q.closed:
		err = batching.ErrClosed
	case fixedPart(st.Options) != fixedPart(q.Options):
		err = errMalformed
	default:
		q.Options = st.Options
	}
	m.note(reconfigured{err})
}

// fixedPart describes the options that cannot change.
func fixedPart(o batching.QueueOptions) string {
	o.MaxBatchSize, o.MaxBatchItems, o.MaxEnqueuedBatches, o.MaxTaskSize, o.MaxInFlight = 0, 0, 0, 0, 0
	o.BatchTimeout, o.Weight, o.Rounding = 0, 0, 0
	return describe(o)
}

func (q *queue) flush() {
	for _, b := range q.batches {
		b.flushed = true
	}
}
