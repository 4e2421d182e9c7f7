package core

// A key orders the members of a heap: by major, then by minor.
type key struct {
	major int64
	minor uint64
}

func (k key) less(o key) bool {
	return k.major < o.major || k.major == o.major && k.minor < o.minor
}

// A member is a value's place in at most one heap.
type member[V any] struct {
	val V
	pos int // 1 + its index in the heap, or 0 outside
}

func (m *member[V]) listed() bool { return m.pos != 0 }

// A heap is a min-heap whose members can be moved and removed. Unlike with
// container/heap, comparing makes no call and follows no pointer.
type heap[V any] []heapEntry[V]

type heapEntry[V any] struct {
	key key
	*member[V]
}

// keyOf returns the key of a member that is in h.
func (h heap[V]) keyOf(m *member[V]) key { return h[m.pos-1].key }

// set adds m with the key k, or moves it there.
func (h *heap[V]) set(m *member[V], k key) {
	if !m.listed() {
		*h = append(*h, heapEntry[V]{})
		m.pos = len(*h)
	}
	h.settle(m.pos-1, heapEntry[V]{k, m})
}

// remove takes m out, if it is in.
func (h *heap[V]) remove(m *member[V]) {
	if !m.listed() {
		return
	}
	i, n := m.pos-1, len(*h)-1
	last := (*h)[n]
	(*h)[n] = heapEntry[V]{}
	*h = (*h)[:n]
	m.pos = 0
	if i < n {
		h.settle(i, last)
	}
}

// follow keeps m in h under the first key of inner, or outside if that is empty.
func follow[V, W any](h *heap[V], m *member[V], inner heap[W]) {
	if len(inner) == 0 {
		h.remove(m)
	} else {
		h.set(m, inner[0].key)
	}
}

// settle fills the hole at i with e, and restores the order.
func (h heap[V]) settle(i int, e heapEntry[V]) {
	for i > 0 && e.key.less(h[(i-1)/2].key) {
		h.put(i, h[(i-1)/2])
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].key.less(h[child].key) {
			child++
		}
		if !h[child].key.less(e.key) {
			break
		}
		h.put(i, h[child])
		i = child
	}
	h.put(i, e)
}

func (h heap[V]) put(i int, e heapEntry[V]) {
	h[i] = e
	e.pos = i + 1
}
