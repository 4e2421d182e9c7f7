package batchingnats_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/batching/batching/contrib/nats/internal/natstest"
)

// roles holds what the child processes of the tests can do. Each file adds its own.
var roles = map[string]natstest.Role{}

func TestMain(m *testing.M) {
	natstest.PlayRole(roles)
	goleak.VerifyTestMain(m)
}
