package pipeline

// Map returns a node whose value is f of a's value. An error or panic fails that
// row alone.
//
// f may run concurrently with itself. It must not change what its argument points
// to, which other nodes share.
func Map[A, O any](a Node[A], f func(A) (O, error)) Node[O] {
	return newNode[O](node{kind: KindMap, inputs: []*node{a.def}, missing: f == nil, compute: mapFunc[A, O](f).compute})
}

// Join is [Map] for two nodes: f gets their values for the same row. A row that
// has failed in both keeps its error from a. To join more nodes, join two into a
// struct and that with the next.
func Join[A, B, O any](a Node[A], b Node[B], f func(A, B) (O, error)) Node[O] {
	return newNode[O](node{kind: KindJoin, inputs: []*node{a.def, b.def}, missing: f == nil, compute: joinFunc[A, B, O](f).compute})
}

// Generate is [Map] for the row's index: its position, from 0, in the input of
// one call of Do, DoMany, Stream or Prepare.
func Generate[O any](f func(index int64) (O, error)) Node[O] {
	return newNode[O](node{kind: KindGenerate, missing: f == nil, compute: generateFunc[O](f).compute})
}

// The loops are methods, since nothing is inlined into a closure whose generic
// function was itself inlined.
type (
	mapFunc[A, O any]     func(A) (O, error)
	joinFunc[A, B, O any] func(A, B) (O, error)
	generateFunc[O any]   func(int64) (O, error)
)

func (f mapFunc[A, O]) compute(t *task) {
	a, out := *input[A](t, 0), output[O](t)
	for i := t.row; i < len(out); i++ {
		if t.enter(i) {
			var err error
			if out[i], err = f(a.at(i)); err != nil {
				t.fail(i, err)
			}
		}
	}
}

func (f joinFunc[A, B, O]) compute(t *task) {
	a, b, out := *input[A](t, 0), *input[B](t, 1), output[O](t)
	for i := t.row; i < len(out); i++ {
		if t.enter(i) {
			var err error
			if out[i], err = f(a.at(i), b.at(i)); err != nil {
				t.fail(i, err)
			}
		}
	}
}

func (f generateFunc[O]) compute(t *task) {
	first, out := t.chunk.first, output[O](t)
	for i := t.row; i < len(out); i++ {
		if t.enter(i) {
			var err error
			if out[i], err = f(first + int64(i)); err != nil {
				t.fail(i, err)
			}
		}
	}
}
