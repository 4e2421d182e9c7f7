package modeltest

import (
	"context"
	"errors"
	"reflect"

	"github.com/batching/batching"
)

// countRefused counts n items that were not admitted because of err.
func (q *queue) countRefused(err error, n int) {
	r := &q.stats.Refused
	counter := &r.Invalid
	switch {
	case errors.Is(err, batching.ErrQueueFull):
		counter = &r.Full
	case errors.Is(err, batching.ErrTaskTooLarge):
		counter = &r.TooLarge
	case errors.Is(err, batching.ErrClosed), errors.Is(err, batching.ErrAborted):
		counter = &r.Closed
	case errors.Is(err, batching.ErrNestedCall):
		counter = &r.Nested
	case errors.Is(err, context.Canceled):
		counter = &r.Cancelled
	}
	*counter += int64(n)
}

// countBatch counts a batch that reaches its callback.
func (q *queue) countBatch(info batching.BatchInfo) {
	s := &q.stats
	switch info.Reason {
	case batching.ReasonFull:
		s.Batches.Full++
	case batching.ReasonTimeout:
		s.Batches.Timeout++
	case batching.ReasonFlush:
		s.Batches.Flush++
	case batching.ReasonClosing:
		s.Batches.Closing++
	case batching.ReasonBackpressure:
		s.Batches.Backpressure++
	}
	s.Items += int64(info.Items)
	s.Size += int64(info.Size)
	s.Padding += int64(info.Padding)
	s.WaitTime += info.Wait
}

// addFields adds every integer in s to its like in total. It finds them by
// reflection, so that it cannot forget the same one as the pool.
func addFields(total *batching.Stats, s batching.Stats) {
	var add func(to, from reflect.Value)
	add = func(to, from reflect.Value) {
		switch {
		case to.CanInt():
			to.SetInt(to.Int() + from.Int())
		case to.Kind() == reflect.Struct:
			for i := range to.NumField() {
				add(to.Field(i), from.Field(i))
			}
		}
	}
	add(reflect.ValueOf(total).Elem(), reflect.ValueOf(s))
}
