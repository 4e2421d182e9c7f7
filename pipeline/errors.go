package pipeline

import (
	"errors"
	"fmt"

	"github.com/batching/batching/internal/foreign"
)

// ErrNotPrepared means that a graph has fitted nodes, and did not come from
// [Graph.Prepare].
var ErrNotPrepared = errors.New("pipeline: the graph has fitted nodes: use the graph that Prepare returns")

// A NodeError is the error of a failed row, or of a failed Prepare.
type NodeError struct {
	Node string // the name of the node that failed
	Err  error  // a [*batching.PanicError] after a panic
}

func (e *NodeError) Error() string { return fmt.Sprintf("pipeline: node %q: %v", e.Node, e.Err) }

// Unwrap returns Err.
func (e *NodeError) Unwrap() error { return e.Err }

// guard calls user code, and then done with its error or panic. It does so after
// runtime.Goexit too, but cannot stop that.
func guard(f func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = foreign.PanicError(recover())
		}
		done(err)
	}()
	err = f()
	returned = true
}
