package batchingnats_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
)

// These tests speak version 1 of the wire format from docs/nats.md, byte for byte.

func TestServerSpeaksTheDocumentedFormat(t *testing.T) {
	ns := startNATS(t)
	model := batchingnats.Model[string, string]{Name: "words/v1.2", Errors: []error{errUnknownWord}}
	serve(t, ns, model, soloBatcher(t, batching.QueueOptions{}, fussy), batchingnats.ServerOptions{})
	nc := natstest.Connect(t, ns)
	failed, malformed := nats.Header{"Batching-Status": {"failed"}}, `"codes":["protocol"]}`

	for _, c := range []struct {
		header     nats.Header
		body       string
		wantHeader nats.Header
		wantEnd    string
	}{
		{nil, `"a"`, nil, `"a"`},
		{nats.Header{"Batching-Timeout": {"60000000"}, "Batching-Priority": {"-1"}, "Batching-Later": {"x"}}, `"a"`, nil, `"a"`},
		{nil, `"sentinel"`, failed, `{"message":"unknown word","errors":["unknown word"]}`},
		{nil, `"panic"`, failed, `{"message":"batching: panic: unknown word","errors":["unknown word"],"panic":"unknown word"}`},
		{nil, `{`, failed, `"codes":["codec"]}`},
		{
			nats.Header{"Batching-Items": {"2"}}, "\x00\x00\x00\x00\x03\"a\"" + "\x00\x00\x00\x00\x06\"full\"",
			nats.Header{"Batching-First": {"0"}},
			"\x00\x00\x00\x00\x03\"a\"" + "\x01\x00\x00\x00\x3c" + `{"message":"batching: queue is full","codes":["queue_full"]}`,
		},
		{nats.Header{"Batching-Timeout": {"1s"}}, `"a"`, failed, malformed},
		{nats.Header{"Batching-Priority": {"128"}}, `"a"`, failed, malformed},
		{nats.Header{"Batching-Heartbeat": {"1"}}, `"a"`, failed, malformed},
		{nats.Header{"Batching-Items": {"65537"}}, "", failed, malformed},
		{nats.Header{"Batching-Items": {"2"}}, "\x00\x00\x00\x00\x00", failed, malformed},
		{nats.Header{"Batching-Items": {"1"}}, "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00", failed, malformed},
		{nats.Header{"Batching-Items": {"1"}}, "\x00\xff\xff\xff\xffa", failed, malformed},
		{nats.Header{"Batching-Items": {"1"}}, "\x01\x00\x00\x00\x03\"a\"", failed, malformed},
		{nats.Header{"Batching-Items": {"1"}}, "\x00\x00", failed, malformed},
	} {
		reply, err := nc.RequestMsg(&nats.Msg{Subject: "batching.v1.call.words_2Fv1_2E2", Header: c.header, Data: []byte(c.body)}, time.Minute)
		require.NoError(t, err)
		assert.Equal(t, c.wantHeader, reply.Header, "%v %q", c.header, c.body)
		assert.Equal(t, c.wantEnd, string(reply.Data[max(len(reply.Data)-len(c.wantEnd), 0):]), "%v %q", c.header, c.body)
	}
}

func TestReplyOutsideTheFormatIsAnError(t *testing.T) {
	for _, reply := range []nats.Msg{
		{Header: nats.Header{"Batching-Status": {"puzzled"}}},
		{Header: nats.Header{"Batching-Status": {"failed"}}, Data: []byte("no JSON")},
		{Header: nats.Header{"Batching-Status": {"refused"}}, Data: []byte("no JSON")},
		{Header: nats.Header{"Batching-First": {"2"}}},
		{Data: []byte("[1, 2]")},
		{Data: make([]byte, 15)},
	} {
		ns := startNATS(t)
		impersonate(t, ns, func(msg *nats.Msg) { _ = msg.RespondMsg(&nats.Msg{Header: reply.Header, Data: reply.Data}) })
		_, err := connect(t, ns, negator, batchingnats.ClientOptions{}).DoMany(t.Context(), []int{1, 2})
		assert.ErrorIs(t, err, batchingnats.ErrProtocol, "%v %q", reply.Header, reply.Data)
	}
}
