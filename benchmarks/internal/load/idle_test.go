package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWakeupsAreSeen(t *testing.T) {
	const n = 1000
	ping, pong := make(chan int), make(chan int)
	before := wakeups()
	go func() {
		for i := range ping {
			pong <- i
		}
	}()
	for i := range n {
		ping <- i
		<-pong
	}
	close(ping)
	assert.GreaterOrEqual(t, wakeups()-before, float64(n))
}
