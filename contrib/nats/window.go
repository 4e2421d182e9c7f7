package batchingnats

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// windowParts is the least number of chunks that share a window.
const windowParts = 4

// A replyWindow bounds the bytes of results that a client's chunks have on their way.
// NATS has no flow control: it drops a connection for which too much is waiting. Until the
// first reply, each result is taken to be as large as can be.
type replyWindow struct {
	size int
	room *semaphore.Weighted

	mu      sync.Mutex
	perItem int
	taught  bool
}

func newReplyWindow(size, largest int) *replyWindow {
	return &replyWindow{size: size, room: semaphore.NewWeighted(int64(size)), perItem: largest}
}

func (w *replyWindow) itemBytes() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.perItem
}

// chunkItems returns the most items that a chunk should have.
func (w *replyWindow) chunkItems() int { return max(w.size/windowParts/w.itemBytes(), 1) }

// reserve waits for room for the results of so many items, and returns what it has taken.
func (w *replyWindow) reserve(ctx context.Context, items int) (bytes int64, err error) {
	bytes = min(int64(items)*int64(w.itemBytes()), int64(w.size))
	return bytes, w.room.Acquire(ctx, bytes)
}

// release frees what was reserved for a chunk, and learns from its reply, if it had one.
func (w *replyWindow) release(bytes int64, reply []frame) {
	defer w.room.Release(bytes)
	if len(reply) == 0 {
		return
	}
	sum := 0
	for _, f := range reply {
		sum += f.size()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.taught {
		w.perItem, w.taught = 0, true
	}
	w.perItem = max(sum/len(reply), w.perItem-w.perItem/8)
}
