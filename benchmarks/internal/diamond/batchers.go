package diamond

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/batching/batching"
)

// stages are three batchers on one pool, and the context to call them with.
type stages struct {
	top, left, right *batching.Batcher[uint64, uint64]
	ctx              context.Context
	close            func() error
}

func newStages(chunk int) (*stages, error) {
	pool, err := batching.NewPool(batching.Options{})
	if err != nil {
		return nil, err
	}
	add := func(f func([]uint64) []uint64) *batching.Batcher[uint64, uint64] {
		b, addErr := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: chunk},
			func(_ context.Context, in []uint64) ([]uint64, error) { return f(in), nil })
		err = errors.Join(err, addErr)
		return b
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &stages{add(tops), add(lefts), add(rights), ctx, func() error {
		cancel()
		return pool.Close()
	}}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// Batchers is the batchers of [Pipeline] without a graph: as many goroutines as that
// has chunks in flight each take a chunk through one batcher after the other. It is
// given its chunks even in place of a stream.
func Batchers(chunk int) (Runner, error) {
	s, err := newStages(chunk)
	if err != nil {
		return Runner{}, err
	}
	all := func(in, out []uint64) error {
		var g errgroup.Group
		var taken atomic.Int64
		for range 2 * runtime.GOMAXPROCS(0) {
			g.Go(func() (err error) {
				for err == nil {
					lo := int(taken.Add(int64(chunk))) - chunk
					if lo >= len(in) {
						break
					}
					err = s.many(in[lo:min(lo+chunk, len(in))], out[lo:])
				}
				return err
			})
		}
		return g.Wait()
	}
	return Runner{
		Stream: all,
		Many: func(in []uint64) ([]uint64, error) {
			out := make([]uint64, len(in))
			return out, all(in, out)
		},
		One:   s.one,
		Close: s.close,
	}, nil
}

func (s *stages) many(in, out []uint64) error {
	t, errTop := s.top.DoMany(s.ctx, in)
	l, errLeft := s.left.DoMany(s.ctx, t)
	r, errRight := s.right.DoMany(s.ctx, t)
	for i := range min(len(l), len(r)) {
		out[i] = bottom(l[i], r[i])
	}
	return errors.Join(errTop, errLeft, errRight)
}

func (s *stages) one(in uint64) (uint64, error) {
	t, errTop := s.top.Do(s.ctx, in)
	l, errLeft := s.left.Do(s.ctx, t)
	r, errRight := s.right.Do(s.ctx, t)
	return bottom(l, r), errors.Join(errTop, errLeft, errRight)
}
