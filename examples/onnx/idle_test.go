package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A pipeListener accepts connections in memory, whose deadlines are in virtual time.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

// beginRequest starts a server, and sends it the start of a long request.
func beginRequest(t *testing.T, audio []byte) (*server, net.Conn) {
	t.Helper()
	srv, ln := newServer(startDetector(t, devices{"cpu0": new(stub)}, patient), 1), make(pipeListener)
	ctx, stop := context.WithCancel(context.Background())
	client, conn := net.Pipe()
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, srv.serve(ctx, ln)) })
	t.Cleanup(func() {
		client.Close()
		stop()
		wg.Wait()
	})
	ln <- conn
	_, err := fmt.Fprintf(client, "POST /vad?rate=16000 HTTP/1.1\r\nHost: test\r\nContent-Length: 1000000\r\n\r\n%s", audio)
	require.NoError(t, err)
	return srv, client
}

func TestAClientThatStopsSendingIsToldSo(t *testing.T) {
	for status, audio := range map[int][]byte{http.StatusRequestTimeout: nil, http.StatusOK: pcm(0)} {
		synctest.Test(t, func(t *testing.T) {
			srv, client := beginRequest(t, audio)
			resp, err := http.ReadResponse(bufio.NewReader(client), nil)
			require.NoError(t, err)
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			assert.Equal(t, status, resp.StatusCode)
			assert.Contains(t, string(body), "no audio came for 10s")
			assert.Empty(t, srv.open)
		})
	}
}

func TestAClientThatDoesNotReadLosesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv, _ := beginRequest(t, pcm(0))
		synctest.Wait()
		assert.Len(t, srv.open, 1)
		time.Sleep(idleLimit + time.Second)
		assert.Empty(t, srv.open)
	})
}

func TestAStreamOutlivesTheIdleLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, client := beginRequest(t, pcm(0))
		resp, err := http.ReadResponse(bufio.NewReader(client), nil)
		require.NoError(t, err)
		defer resp.Body.Close()
		defer client.Close()
		lines := bufio.NewScanner(resp.Body)
		for range 5 {
			require.True(t, lines.Scan())
			assert.Contains(t, lines.Text(), "speech")
			time.Sleep(idleLimit - time.Second)
			_, err := client.Write(pcm(0))
			require.NoError(t, err)
		}
	})
}
