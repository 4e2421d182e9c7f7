package pipeline

// Map returns a node whose value is f of a's value. An error or panic fails that
// row alone.
//
// f may run concurrently with itself. It must not change what its argument points
// to, which other nodes share.
func Map[A, O any](a Node[A], f func(A) (O, error)) Node[O] {
	return newNode[O](node{kind: KindMap, inputs: []*node{a.def}, missing: f == nil, compute: func(t *task) {
		as, out := input[A](t, 0), output[O](t)
		for i := t.seek(t.row); i < len(out); i = t.seek(i + 1) {
			var err error
			if out[i], err = f(as.at(i)); err != nil {
				t.fail(i, err)
			}
		}
	}})
}

// Join is [Map] for two nodes: f gets their values for the same row. A row that
// has failed in both keeps its error from a. To join more nodes, join two into a
// struct and that with the next.
func Join[A, B, O any](a Node[A], b Node[B], f func(A, B) (O, error)) Node[O] {
	return newNode[O](node{kind: KindJoin, inputs: []*node{a.def, b.def}, missing: f == nil, compute: func(t *task) {
		as, bs, out := input[A](t, 0), input[B](t, 1), output[O](t)
		for i := t.seek(t.row); i < len(out); i = t.seek(i + 1) {
			var err error
			if out[i], err = f(as.at(i), bs.at(i)); err != nil {
				t.fail(i, err)
			}
		}
	}})
}

// Generate is [Map] for the row's index: its position, from 0, in the input of
// one call of Do, DoMany, Stream or Prepare.
func Generate[O any](f func(index int64) (O, error)) Node[O] {
	return newNode[O](node{kind: KindGenerate, missing: f == nil, compute: func(t *task) {
		first, out := t.chunk.first, output[O](t)
		for i := t.seek(t.row); i < len(out); i = t.seek(i + 1) {
			var err error
			if out[i], err = f(first + int64(i)); err != nil {
				t.fail(i, err)
			}
		}
	}})
}
