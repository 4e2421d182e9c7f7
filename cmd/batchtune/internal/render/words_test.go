package render

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/batching/batching/sim"
)

func TestFigures(t *testing.T) {
	assert.Equal(t, "1,002,003", integer(1_002_003))
	assert.Equal(t, "1 worker", count(1, "worker"))
	assert.Equal(t, "1,283", number(1283.4))
	assert.Equal(t, "2.57", number(2.567))
	assert.Equal(t, "49.4ms", duration(49_437_123))
	assert.Equal(t, "98.99%", onTime(sim.QueueReport{Requests: 100_000, OnTime: 98_999}))
	assert.Equal(t, "2 * time.Second", durationLiteral(2*time.Second))
	assert.Equal(t, "2500 * time.Microsecond", durationLiteral(2500*time.Microsecond))
	assert.Equal(t, "1 * time.Nanosecond", durationLiteral(1))
}

func TestName(t *testing.T) {
	assert.Equal(t, "模型 <é>", name("模型 <é>"))
	assert.Equal(t, `"\x1b[2J"`, name("\x1b[2J"))
	assert.Equal(t, `"a\u202eb"`, name("a\u202eb"))
}

func TestTableAligns(t *testing.T) {
	wide := table{Header: []string{"model", "n"}, Rows: [][]string{{"模型", "100"}}, Labels: 1}
	assert.Equal(t, "  model    n\n  模型   100\n", wide.text())
}
