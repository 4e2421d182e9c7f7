package core

// A list is a doubly linked list whose nodes its user allocates.
type list[V any] struct {
	front, back *node[V]
	len         int
}

type node[V any] struct {
	val        V
	prev, next *node[V]
}

func (l *list[V]) pushBack(n *node[V]) {
	n.prev = l.back
	if l.back == nil {
		l.front = n
	} else {
		l.back.next = n
	}
	l.back = n
	l.len++
}

func (l *list[V]) remove(n *node[V]) {
	if n.prev == nil {
		l.front = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.back = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next = nil, nil
	l.len--
}
