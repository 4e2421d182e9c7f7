package core

import (
	"math"
	"math/bits"
)

// An Item describes a task to its queue.
type Item struct {
	Size     int
	Key      Key
	Priority int8
	Deadline Time // its caller's, or 0; only a queue with a target heeds it
}

// A Key tells which tasks may share a batch: those whose keys are equal, or nil.
// The queue does not keep the keys that it is given, only clones.
type Key interface {
	Hash() uint64
	Equal(Key) bool
	Clone() Key
}

// A lane holds the batches of tasks that are alike in key, bucket and priority.
// A queue that has seen only one kind has a single lane, and no index.
type lane[E any] struct {
	batches list[forming[E]]
	held    int // summed over the batches
	size    int // the same, kept only in a paced queue

	// The rest belongs to the index.
	priority int8
	group    *group[E]
	lower    *lane[E]         // the group's next lane
	place    member[*lane[E]] // in index.evictable
	shut     int              // as last tallied: batches that have another behind them
	open     int              // and what the last batch takes
}

// A group is the lanes that can share a batch: those of one key and bucket, unless
// priorities are kept apart.
type group[E any] struct {
	id    groupID
	next  *group[E] // with the same hash
	top   *lane[E]  // by falling priority
	place member[*group[E]]
	ready bool // which heap place is in
	turn  uint64
}

type groupID struct {
	key      Key
	bucket   uint8
	priority int8
}

func (id groupID) hash() uint64 {
	h := uint64(id.bucket)<<56 ^ uint64(uint8(id.priority))<<48
	if id.key != nil {
		h ^= id.key.Hash()
	}
	return h
}

func (id groupID) equal(o groupID) bool {
	if id.bucket != o.bucket || id.priority != o.priority {
		return false
	}
	return id.key == o.key || id.key != nil && o.key != nil && id.key.Equal(o.key)
}

// An index is to the groups of a queue what a [Scheduler] is to queues. A lane or
// group exists only while it has a batch.
type index[E any] struct {
	groups    map[uint64]*group[E] // by hash
	ready     heap[*group[E]]      // by priority, then by the turn that each had last
	pending   heap[*group[E]]      // by when they are ready
	evictable heap[*lane[E]]       // lowest priority first, then the youngest
	now       Time                 // as of the last Take
	turns     uint64
	peak      int // groups since the index was made
	shut      int // summed over the lanes
	open      int
}

func (x *index[E]) len() int { return len(x.ready) + len(x.pending) }

func (q *Queue[E]) groupID(it Item) groupID {
	id := groupID{key: it.Key}
	if q.opts.BucketByLength {
		id.bucket = uint8(bits.Len(uint(it.Size - 1))) // up to 1, 2, 4, 8, ...
	}
	if q.opts.SeparatePriorities {
		id.priority = it.Priority
	}
	return id
}

// find returns the lane of a task, or nil if it has none yet.
func (q *Queue[E]) find(it Item) *lane[E] {
	id := q.groupID(it)
	if q.index == nil {
		if id == (groupID{}) && it.Priority == 0 {
			return &q.first
		}
		q.startIndex()
	}
	if g := q.index.group(id); g != nil {
		for l := g.top; l != nil; l = l.lower {
			if l.priority == it.Priority {
				return l
			}
		}
	}
	return nil
}

func (x *index[E]) group(id groupID) *group[E] {
	g := x.groups[id.hash()]
	for g != nil && !g.id.equal(id) {
		g = g.next
	}
	return g
}

// startIndex makes the queue's single lane one among many.
func (q *Queue[E]) startIndex() {
	q.index, q.simple = &index[E]{groups: map[uint64]*group[E]{}, now: always}, false
	if q.first.batches.len > 0 {
		q.index.insert(&q.first, groupID{})
		q.changed(&q.first)
	}
}

// laneFor returns the lane of a task, into which the caller must put it.
func (q *Queue[E]) laneFor(it Item) *lane[E] {
	l := q.find(it)
	if l == nil {
		l = &lane[E]{priority: it.Priority}
		q.index.insert(l, q.groupID(it))
	}
	return l
}

func (x *index[E]) insert(l *lane[E], id groupID) {
	x.turns++
	g := x.group(id)
	if g == nil {
		if id.key != nil {
			id.key = id.key.Clone()
		}
		hash := id.hash()
		g = &group[E]{id: id, turn: x.turns, next: x.groups[hash]}
		g.place.val, x.groups[hash] = g, g
		x.peak = max(x.peak, len(x.groups))
	}
	link := &g.top
	for *link != nil && (*link).priority > l.priority {
		link = &(*link).lower
	}
	l.group, l.lower, l.place.val, *link = g, *link, l, l
	x.fileVictim(l, math.MaxUint64-x.turns)
}

// changed follows every change of a lane's batches.
func (q *Queue[E]) changed(l *lane[E]) {
	if q.index != nil {
		q.reindex(l)
	}
}

func (q *Queue[E]) reindex(l *lane[E]) {
	x := q.index
	shut, open := q.tally(l)
	x.shut, x.open, l.shut, l.open = x.shut+shut-l.shut, x.open+open-l.open, shut, open
	g := l.group
	if l.batches.len == 0 {
		link := &g.top
		for *link != l {
			link = &(*link).lower
		}
		*link, l.group, l.lower = l.lower, nil, nil
		x.evictable.remove(&l.place)
	}
	q.refile(g)
}

// refile puts a group where it now belongs, or forgets it if it is empty.
func (q *Queue[E]) refile(g *group[E]) {
	x := q.index
	if g.top == nil {
		x.heapOf(g).remove(&g.place)
		x.forget(g)
		if len(x.groups) == 0 && x.peak > maxSpares { // maps and heaps never shrink
			*x = index[E]{groups: map[uint64]*group[E]{}, now: x.now}
		}
		return
	}
	at := q.survey(g.top).readyAt
	if ready := at <= x.now; ready != g.ready {
		x.heapOf(g).remove(&g.place)
		g.ready = ready
	}
	k := key{int64(at), g.turn}
	if g.ready {
		k.major = -int64(g.top.priority)
		if q.pacer != nil { // by deadline instead of by turn
			k.minor = uint64(g.top.batches.front.val.earliest()) ^ 1<<63
		}
	}
	if h := x.heapOf(g); !g.place.listed() || h.keyOf(&g.place) != k {
		h.set(&g.place, k)
	}
}

func (x *index[E]) forget(g *group[E]) {
	hash := g.id.hash()
	first := x.groups[hash]
	link := &first
	for *link != g {
		link = &(*link).next
	}
	if *link = g.next; first == nil {
		delete(x.groups, hash)
	} else {
		x.groups[hash] = first
	}
}

func (x *index[E]) heapOf(g *group[E]) *heap[*group[E]] {
	if g.ready {
		return &x.ready
	}
	return &x.pending
}

// nextLane returns the top lane of the group whose turn it is, in a queue that is
// ready. If only the line makes it so, that is the group which has waited longest.
func (q *Queue[E]) nextLane(now Time) *lane[E] {
	x := q.index
	if x == nil {
		return &q.first
	}
	for x.now = now; len(x.pending) > 0 && Time(x.pending[0].key.major) <= now; {
		q.refile(x.pending[0].val)
	}
	top := q.peekLane()
	x.turns++
	top.group.turn = x.turns
	return top
}

// peekLane returns the top lane of the first group, in a queue that has batches.
func (q *Queue[E]) peekLane() *lane[E] {
	switch x := q.index; {
	case x == nil:
		return &q.first
	case len(x.ready) > 0:
		return x.ready[0].val.top
	default:
		return x.pending[0].val.top
	}
}

// lanes returns the lanes that have batches.
func (q *Queue[E]) lanes() []*lane[E] {
	if q.index == nil {
		if q.first.batches.len == 0 {
			return nil
		}
		return []*lane[E]{&q.first}
	}
	lanes := make([]*lane[E], len(q.index.evictable))
	for i, e := range q.index.evictable {
		lanes[i] = e.val
	}
	return lanes
}
