package batching_test

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// A parcel is a task or an item. It keeps its id in its pieces.
type parcel struct {
	id, size int
	key      string
}

func (p parcel) Size() int { return p.size }

func cutParcel(whole parcel, sizes []int) ([]parcel, error) {
	pieces := make([]parcel, len(sizes))
	for i, size := range sizes {
		pieces[i] = parcel{whole.id, size, whole.key}
	}
	return pieces, nil
}

// An entrance is a kind of queue or batcher.
type entrance struct {
	name    string
	split   splitMode // empty for a Batcher
	noSizes bool      // a Batcher without WithSize
	hasKeys bool
}

var (
	wholeQueue   = entrance{name: "Queue", split: unsplit}
	eagerQueue   = entrance{name: "eager Queue", split: eager}
	lazyQueue    = entrance{name: "lazy Queue", split: lazy}
	plainBatcher = entrance{name: "Batcher", noSizes: true}
	sizedBatcher = entrance{name: "Batcher with sizes"}

	anyEntrance       = []entrance{wholeQueue, eagerQueue, lazyQueue, plainBatcher, sizedBatcher}
	wholeEntrances    = []entrance{wholeQueue, sizedBatcher} // those whose parcels have a size, and keep it
	splitEntrances    = []entrance{eagerQueue, lazyQueue}
	batchingEntrances = []entrance{plainBatcher, sizedBatcher}
)

func (e entrance) keyed() entrance {
	e.hasKeys = true
	return e
}

func through(t *testing.T, entrances []entrance, f func(*testing.T, entrance)) {
	t.Helper()
	for _, e := range entrances {
		bubble(t, e.name, func(t *testing.T) { f(t, e) })
	}
}

// controls are the methods that Queue and Batcher share.
type controls interface {
	closer
	Reconfigure(batching.QueueOptions) error
	Flush()
	Capacity() int
	NumEnqueued() int
	Stats() batching.Stats
}

// A rig is a queue or a batcher, with a record of what becomes of its parcels.
type rig struct {
	controls
	try, wait func(context.Context, parcel) error
	model     func(context.Context, []parcel) error // if not nil, is given each batch without its padding

	t       *testing.T
	sent    int
	batches journal[[]parcel]
	infos   journal[batching.BatchInfo]

	mu   sync.Mutex
	errs map[int]error // by id: refusals and failures
}

func (e entrance) open(t *testing.T, p *batching.Pool, opts batching.QueueOptions) *rig {
	t.Helper()
	r, err := e.tryOpen(t, p, opts)
	require.NoError(t, err)
	return r
}

// held returns a rig whose only worker is busy until the gate opens.
func (e entrance) held(t *testing.T, opts batching.QueueOptions) (*rig, gate) {
	t.Helper()
	p, g := busyPool(t)
	return e.open(t, p, opts), g
}

func (e entrance) tryOpen(t *testing.T, p *batching.Pool, opts batching.QueueOptions) (*rig, error) {
	t.Helper()
	r := &rig{t: t, errs: map[int]error{}}
	if e.split == "" {
		return r, r.openBatcher(e, p, opts)
	}
	return r, r.openQueue(e, p, opts)
}

func (r *rig) openQueue(e entrance, p *batching.Pool, opts batching.QueueOptions) error {
	h := batching.Handler[parcel]{
		Process: func(ctx context.Context, b *batching.Batch[parcel]) error { return r.process(ctx, b.Tasks()) },
		Fail:    r.note,
	}
	if e.split != unsplit {
		h.Split, h.LazySplit = cutParcel, e.split == lazy
	}
	if e.hasKeys {
		h.Key = func(p parcel) string { return p.key }
	}
	q, err := batching.NewQueue(p, opts, h)
	r.controls, r.try, r.wait = q, q.TrySchedule, q.ScheduleWait
	return err
}

func (r *rig) openBatcher(e entrance, p *batching.Pool, opts batching.QueueOptions) error {
	var options []batching.BatcherOption[parcel]
	if !e.noSizes {
		options = append(options, batching.WithSize(parcel.Size))
	}
	if e.hasKeys {
		options = append(options, batching.WithKey(func(p parcel) string { return p.key }))
	}
	b, err := batching.NewBatcher(p, opts, func(ctx context.Context, in []parcel) ([]parcel, error) {
		info, _ := batching.BatchInfoFromContext(ctx)
		return in, r.process(ctx, in[:info.Items])
	}, options...)
	checked := func(do func(context.Context, parcel) (parcel, error)) func(context.Context, parcel) error {
		return func(ctx context.Context, in parcel) error {
			out, err := do(ctx, in)
			if err == nil && out != in {
				return fmt.Errorf("%v got the result of %v", in, out)
			}
			return err
		}
	}
	r.controls, r.try, r.wait = b, checked(b.TryDo), checked(b.Do)
	return err
}

func (r *rig) process(ctx context.Context, batch []parcel) error {
	info, _ := batching.BatchInfoFromContext(ctx)
	r.batches.add(batch)
	r.infos.add(info)
	if r.model == nil {
		return nil
	}
	return r.model(ctx, batch)
}

func (r *rig) note(p parcel, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.errs[p.id] = err
	}
}

// submit gives p the next id, counting from 1, and returns when call has returned
// or is blocked.
func (r *rig) submit(ctx context.Context, call func(context.Context, parcel) error, p parcel) {
	r.sent++
	p.id = r.sent
	go func() { r.note(p, call(ctx, p)) }()
	synctest.Wait()
}

func (r *rig) at(priority batching.Priority) context.Context {
	return batching.WithPriority(r.t.Context(), priority)
}

// offer submits parcels of the sizes, which do not wait for room.
func (r *rig) offer(priority batching.Priority, sizes ...int) {
	for _, size := range sizes {
		r.submit(r.at(priority), r.try, parcel{size: size})
	}
}

// queueUp is offer for parcels that wait for room.
func (r *rig) queueUp(priority batching.Priority, sizes ...int) {
	for _, size := range sizes {
		r.submit(r.at(priority), r.wait, parcel{size: size})
	}
}

// offerKeys offers a parcel of size 1 for each letter, which is its key.
func (r *rig) offerKeys(priority batching.Priority, keys string) {
	for _, key := range keys {
		r.submit(r.at(priority), r.try, parcel{size: 1, key: string(key)})
	}
}

// units returns n sizes of 1.
func units(n int) []int {
	sizes := make([]int, n)
	for i := range sizes {
		sizes[i] = 1
	}
	return sizes
}

// ids returns the ids in each batch that starts without time passing.
func (r *rig) ids() [][]int { return r.each(func(p parcel) int { return p.id }) }

func (r *rig) sizes() [][]int { return r.each(parcel.Size) }

// counts returns the number of parcels in each batch.
func (r *rig) counts() (counts []int) {
	for _, ids := range r.ids() {
		counts = append(counts, len(ids))
	}
	return counts
}

func (r *rig) each(field func(parcel) int) (all [][]int) {
	synctest.Wait()
	for _, batch := range r.batches.all() {
		var values []int
		for _, p := range batch {
			values = append(values, field(p))
		}
		all = append(all, values)
	}
	return all
}

// failures returns the errors so far, by id.
func (r *rig) failures() map[int]error {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.errs)
}

// requireFailed requires that just the parcels with the ids have failed, with want.
func (r *rig) requireFailed(want error, ids ...int) {
	r.t.Helper()
	errs := r.failures()
	require.Len(r.t, errs, len(ids))
	for _, id := range ids {
		require.ErrorIs(r.t, errs[id], want, "parcel %d", id)
	}
}
