package modeltest

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/batching/batching"
)

// A policy is the name of one.
type policy string

const (
	roundRobin   policy = "RoundRobin"
	weighted     policy = "Weighted"
	ranked       policy = "Ranked"
	longTail     policy = "LongTail"
	longestFirst policy = "a user's: the most waiting batches first"
	broken       policy = "a user's: always NaN"
)

type amounts = map[string]int64

// A device is a batching.Device with its defaults, and without its parts.
type device struct {
	path   string
	limits amounts
	leaf   bool
}

// A tree lists devices, each before its parts.
type tree []device

func flatten(parent string, devices []batching.Device) (t tree) {
	for _, d := range devices {
		node := device{path.Join(parent, d.Name), amounts{}, len(d.Parts) == 0}
		if node.leaf {
			node.limits[batching.Slots] = 1
		}
		maps.Copy(node.limits, d.Limits)
		t = append(append(t, node), flatten(node.path, d.Parts)...)
	}
	return t
}

// above returns the devices from the top down to the one with the path.
func (t tree) above(path string) []device {
	return filter(t, func(d device) bool { return isWithin(path, d.path) })
}

func (t tree) limits() ledger {
	l := ledger{}
	for _, d := range t {
		l[d.path] = maps.Clone(d.limits)
	}
	return l
}

func isWithin(path, top string) bool { return strings.HasPrefix(path+"/", top+"/") }

func allows(opts batching.QueueOptions, path string) bool {
	return len(opts.Devices) == 0 || slices.ContainsFunc(opts.Devices, func(top string) bool { return isWithin(path, top) })
}

func needsOf(opts batching.QueueOptions) amounts {
	needs := amounts{batching.Slots: 1}
	maps.Copy(needs, opts.Needs)
	return needs
}
