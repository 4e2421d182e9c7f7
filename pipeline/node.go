package pipeline

import (
	"fmt"
	"reflect"

	"github.com/batching/batching/internal/async"
)

// A Node stands for one value of type T in every row. Nodes only describe work:
// [Build] turns them into a [Graph], and reports any mistake made in them. A node
// may feed any number of others, and belong to any number of graphs.
type Node[T any] struct{ def *node }

// Input returns a node for the rows that a graph is given.
func Input[T any]() Node[T] { return newNode[T](node{kind: KindInput}) }

// Named names the node in errors, diagrams and measurements, and returns it. It
// changes the node itself, but no graph that is already built. Without a name, a
// node is called by its kind and position, as in "map2".
func (n Node[T]) Named(name string) Node[T] {
	if n.def != nil {
		n.def.name = name
	}
	return n
}

// A Kind says which function made a node.
type Kind uint8

// The kinds of node.
const (
	KindInput Kind = iota
	KindGenerate
	KindMap
	KindJoin
	KindVia
	KindFit // also from FitMultiPass
)

func (k Kind) String() string {
	names := [...]string{"input", "generate", "map", "join", "via", "fit"}
	if int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("Kind(%d)", uint8(k))
}

// rowwise reports whether such a node calls a function once a row, and so counts
// against Options.Workers.
func (k Kind) rowwise() bool { return k == KindGenerate || k == KindMap || k == KindJoin }

// A node is a [Node] without its type.
type node struct {
	kind    Kind
	name    string
	inputs  []*node
	missing bool // its function or stage is nil
	values  valueType

	// compute fills the task's column from those of its inputs. If user code
	// panics or ends the goroutine, the rows at fault are failed and compute is
	// called again. It is nil for inputs and fitted nodes.
	compute func(*task)

	// submit, for a batcher, offers it all the task's rows and returns nil if it
	// declines. Otherwise compute only collects the outcome.
	submit func(*task) async.Call

	// Only for fitted nodes.
	fit       fitFunc
	multiPass bool
}

func newNode[T any](def node) Node[T] {
	def.values = typeOf[T]{flat: flat(reflect.TypeFor[T]())}
	return Node[T]{&def}
}
