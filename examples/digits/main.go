// Digits is an HTTP inference server that classifies handwritten digits in
// batches.
//
// By default it loads itself for a few seconds, with and without batching, and
// prints the results side by side. With -overload it compares a latency target
// with a timeout under too much load. With -serve it serves until interrupted.
//
// The code to copy is in server.go, and live.go swaps versions while serving.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/internal/mnist"
)

// anyLoopbackPort asks the system for a free port that only this machine reaches.
const anyLoopbackPort = "127.0.0.1:0"

// distortedCopies says, for each model version, how many distorted copies of
// the exemplars it searches beside the originals.
var distortedCopies = map[string]int{"v1": 0, "v2": 7}

// queueOptions configures each version's queue, which has room for 512 images.
var queueOptions = batching.QueueOptions{
	MaxBatchSize:       32,
	BatchTimeout:       2 * time.Millisecond,
	MaxEnqueuedBatches: 16,
}

// A demo holds what all modes of the program work with.
type demo struct {
	versions map[string]model
	version  string // the one to send queries to
	queries  mnist.Set
	out      io.Writer
}

func main() {
	serve := flag.Bool("serve", false, "serve until interrupted instead of comparing")
	overload := flag.Bool("overload", false, "compare a latency target with a timeout, under twice the load that the model can serve")
	limit := flag.Duration("within", 100*time.Millisecond, "how soon an answer is in time, with -overload")
	addr := flag.String("addr", anyLoopbackPort, "`address` to listen on with -serve")
	version := flag.String("model", "v2", "model `version` to query: v1 (9,000 exemplars) or v2 (72,000)")
	duration := flag.Duration("duration", 2*time.Second, "how long the comparison sends requests, both sides together; with -overload, each side")
	flag.Parse()
	switch _, known := distortedCopies[*version]; {
	case flag.NArg() > 0:
		exit(2, "unexpected argument %q", flag.Arg(0))
	case !known:
		exit(2, "-model is %q, want v1 or v2", *version)
	case *duration <= 0:
		exit(2, "-duration is %v, want more than 0", *duration)
	case *limit < time.Millisecond:
		exit(2, "-within is %v, want at least 1ms", *limit)
	case *overload && *serve:
		exit(2, "-overload and -serve exclude each other")
	case *addr != anyLoopbackPort && !*serve:
		exit(2, "-addr needs -serve")
	}

	ctx, stop := untilSignal()
	defer stop()

	exemplars, queries := mnist.Load()
	d := demo{versions: make(map[string]model), version: *version, queries: queries, out: os.Stdout}
	for name, copies := range distortedCopies {
		d.versions[name] = mnist.NewModel(mnist.Augment(exemplars, copies)).Classify
	}

	var err error
	switch {
	case *serve:
		err = d.keepServing(ctx, *addr)
	case *overload:
		err = d.overload(ctx, *limit, *duration)
	default:
		err = d.compare(ctx, *duration)
	}
	if err != nil {
		exit(1, "%v", err)
	}
}

func exit(code int, format string, args ...any) {
	fmt.Fprintln(os.Stderr, "digits:", fmt.Sprintf(format, args...))
	os.Exit(code)
}

// keepServing serves on addr until ctx ends, with a sample image to try.
func (d demo) keepServing(ctx context.Context, addr string) error {
	sample, err := os.CreateTemp("", "digit-*.png")
	if err != nil {
		return err
	}
	defer os.Remove(sample.Name())
	_, err = sample.Write(d.queries.Images[0].PNG())
	if err = errors.Join(err, sample.Close()); err != nil {
		return err
	}

	ln, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer ln.Close()
	srv, err := newServer(runtime.GOMAXPROCS(0), queueOptions, d.versions)
	if err != nil {
		return err
	}
	live, err := srv.addLive(ctx, queueOptions, d.versions, d.version)
	if err != nil {
		return errors.Join(err, srv.pool.Close())
	}
	url := classifyURL(ln, liveName)
	fmt.Fprintf(d.out, "Serving until Ctrl-C. To classify a handwritten %d:\n\n", d.queries.Digits[0])
	fmt.Fprintf(d.out, "  curl --data-binary \"@%s\" %s\n\n", sample.Name(), url)
	fmt.Fprintf(d.out, "To swap the version that answers there:\n\n")
	fmt.Fprintf(d.out, "  curl -X PUT \"%s?version=v1\"\n\n", strings.TrimSuffix(url, "/classify"))
	fmt.Fprintf(d.out, "To see its metrics:\n\n")
	fmt.Fprintf(d.out, "  curl %s/metrics\n\n", baseURL(ln))
	return errors.Join(srv.serve(ctx, ln), drain(live.Shutdown))
}

func classifyURL(ln net.Listener, version string) string {
	return baseURL(ln) + "/models/" + version + "/classify"
}

// baseURL returns where a client on this machine reaches the server on ln.
func baseURL(ln net.Listener) string {
	addr := *ln.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + addr.String()
}
