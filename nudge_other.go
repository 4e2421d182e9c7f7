//go:build !linux

package batching

import "time"

// A nudge does nothing here: the runtime's timer is used alone.
type nudge struct{}

func (*nudge) after(time.Duration) {}
func (*nudge) close()              {}
