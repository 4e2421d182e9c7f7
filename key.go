package batching

import (
	"hash/maphash"
	"sync"

	"github.com/batching/batching/internal/core"
)

// A keyer computes the keys of items.
type keyer[In any] interface {
	keyOf(In) core.Key
	// release takes back a key that is no longer used, to spare an allocation.
	release(core.Key)
}

type typedKeyer[In any, K comparable] struct {
	key   func(In) K
	seed  maphash.Seed
	spare sync.Pool // of *boxedKey[K]
}

// newKeyer returns nil for a nil function.
func newKeyer[In any, K comparable](key func(In) K) keyer[In] {
	if key == nil {
		return nil
	}
	return &typedKeyer[In, K]{key: key, seed: maphash.MakeSeed()}
}

func (k *typedKeyer[In, K]) keyOf(in In) core.Key {
	value := k.key(in)
	hash := maphash.Comparable(k.seed, value) // panics here if comparing would, under the lock
	box, ok := k.spare.Get().(*boxedKey[K])
	if !ok {
		box = new(boxedKey[K])
	}
	box.hash, box.value = hash, value
	return box
}

func (k *typedKeyer[In, K]) release(key core.Key) {
	box := key.(*boxedKey[K])
	*box = boxedKey[K]{}
	k.spare.Put(box)
}

type boxedKey[K comparable] struct {
	hash  uint64
	value K
}

func (k *boxedKey[K]) Hash() uint64 { return k.hash }

func (k *boxedKey[K]) Equal(other core.Key) bool {
	return k.value == other.(*boxedKey[K]).value
}

func (k *boxedKey[K]) Clone() core.Key {
	clone := *k
	return &clone
}
