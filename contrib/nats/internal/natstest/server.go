// Package natstest starts real NATS servers on loopback, for tests.
package natstest

import (
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// Start runs a server until the test ends. Port 0 means a free one.
func Start(tb testing.TB, opts server.Options) *server.Server {
	tb.Helper()
	opts.Host, opts.NoLog, opts.NoSigs = "127.0.0.1", true, true
	if opts.Port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	s, err := server.NewServer(&opts)
	require.NoError(tb, err)
	s.Start()
	tb.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	require.True(tb, s.ReadyForConnections(time.Minute))
	return s
}

// StartCluster runs n servers that are all connected to each other.
func StartCluster(tb testing.TB, n int) (servers []*server.Server) {
	tb.Helper()
	var routes []*url.URL
	for range n {
		s := Start(tb, server.Options{
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT}, Routes: slices.Clone(routes),
		})
		servers, routes = append(servers, s), append(routes, &url.URL{Scheme: "nats", Host: s.ClusterAddr().String()})
	}
	routesEach := (n - 1) * (server.DEFAULT_ROUTE_POOL_SIZE + 1) // and one for the system account
	require.Eventually(tb, func() bool {
		return !slices.ContainsFunc(servers, func(s *server.Server) bool { return s.NumRoutes() != routesEach })
	}, time.Minute, time.Millisecond)
	return servers
}

// Connect returns a connection that is closed when the test ends.
func Connect(tb testing.TB, s *server.Server, opts ...nats.Option) *nats.Conn {
	tb.Helper()
	nc, err := nats.Connect(s.ClientURL(), opts...)
	require.NoError(tb, err)
	tb.Cleanup(nc.Close)
	return nc
}
