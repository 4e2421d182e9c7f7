package modeltest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/batching/batching"
)

// A fact is something that a user can observe: a value of one of the types below,
// or a batching.DeviceStats.
type fact any

// Facts that hold now.
type (
	poolState struct{ Stats batching.Stats }

	queueState struct {
		Queue                 int
		NumEnqueued, Capacity int
		Stats                 batching.Stats
	}

	// inCallback is a call of Process or of a BatchFunc.
	inCallback struct {
		Items     []item
		Info      batching.BatchInfo
		Cancelled bool
	}

	inSplit struct {
		Task  item
		Sizes []int
	}
)

// Facts that happened during the latest step.
type (
	added struct{ Err error }

	reconfigured struct{ Err error }

	returned struct {
		Call    int
		Results []item
		Err     error
	}

	failCalled struct {
		Task item
		Err  error
	}

	logged struct{ Err error }

	// drained is the closing of a channel from DisableDevice.
	drained struct{ Device string }

	// violated is a broken promise that the system sees for itself. The model never
	// lists one.
	violated struct{ Promise string }
)

// difference describes the facts that only one side has, in whatever order.
func difference(model, system []fact) string {
	var b strings.Builder
	for _, want := range model {
		if i := slices.IndexFunc(system, func(got fact) bool { return reflect.DeepEqual(got, want) }); i >= 0 {
			system = slices.Delete(system, i, i+1)
		} else {
			fmt.Fprintln(&b, "only in the model: ", describe(want))
		}
	}
	for _, got := range system {
		fmt.Fprintln(&b, "only in the system:", describe(got))
	}
	return b.String()
}
