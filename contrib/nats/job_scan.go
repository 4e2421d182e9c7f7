package batchingnats

import (
	"context"
	"iter"
	"sync"
)

// A jobPage is a read of the messages from a sequence on.
type jobPage struct {
	from    uint64
	done    chan struct{} // closed when the rest is set
	entries []jobEntry
	err     error
}

// scan yields in order the messages that a stream has when the iteration begins, unless
// they are removed first. An error is the last that it yields.
//
// After a page that was full and had no gap, it expects another such, and asks for the
// one after that at the same time. The server then prepares one while the other arrives.
func (s *jobStore) scan(ctx context.Context, stream *jobStream) iter.Seq2[jobEntry, error] {
	return func(yield func(jobEntry, error) bool) {
		state, err := s.state(ctx, stream)
		if err != nil {
			yield(jobEntry{}, err)
			return
		}

		var readers sync.WaitGroup
		defer readers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		begin := func(from uint64) *jobPage {
			page := &jobPage{from: from, done: make(chan struct{})}
			readers.Go(func() {
				defer close(page.done)
				if from <= state.LastSeq {
					page.entries, page.err = s.readFrom(ctx, stream, from)
				}
			})
			return page
		}

		for page, ahead := begin(max(state.FirstSeq, 1)), (*jobPage)(nil); ; {
			if <-page.done; page.err != nil {
				yield(jobEntry{}, page.err)
			}
			entries := page.entries
			if len(entries) == 0 {
				return
			}
			from := entries[len(entries)-1].sequence + 1
			dense := from == page.from+jobMaxRead
			if page = ahead; page == nil || page.from != from {
				page = begin(from)
			}
			if ahead = nil; dense {
				ahead = begin(from + jobMaxRead)
			}

			for _, entry := range entries {
				if err := ctx.Err(); err != nil {
					yield(jobEntry{}, err)
					return
				}
				if entry.sequence > state.LastSeq || !yield(entry, nil) {
					return
				}
			}
		}
	}
}

// readFrom returns the next messages from a sequence on. Only the leader can say that
// there are none.
func (l *jobLink) readFrom(ctx context.Context, stream *jobStream, from uint64) ([]jobEntry, error) {
	entries, _, err := l.read(ctx, stream, jobQuery{From: from, Batch: jobMaxRead})
	if err != nil || len(entries) > 0 {
		return entries, err
	}
	entry, err := l.confirm(ctx, stream, jobQuery{From: from, Next: ">"})
	if entry == nil || err != nil {
		return nil, err
	}
	return []jobEntry{*entry}, nil
}
