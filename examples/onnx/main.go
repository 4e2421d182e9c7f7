// Onnx is a voice-activity server for many audio streams, on the Silero model and
// ONNX Runtime.
//
// With -fetch it gets those two. By default it measures how many real-time streams
// it sustains with and without batching. With -serve it serves until interrupted.
//
// The code to copy is in detector.go, stream.go and server.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/batching/batching/examples/onnx/internal/install"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

// anyLoopbackPort asks the system for a free port that only this machine reaches.
const anyLoopbackPort = "127.0.0.1:0"

// A config is what the command line asks for.
type config struct {
	fetch, serve, overHTTP bool
	files                  install.Files
	devices, streams       int
	within                 time.Duration
	addr                   string
}

func main() {
	c, err := parseFlags(flag.CommandLine, os.Args[1:])
	if err != nil {
		exit(2, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills the process
	if err := c.run(ctx, os.Stdout); err != nil {
		if ctx.Err() != nil && !c.serve {
			err = errors.New("interrupted")
		}
		exit(1, err)
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "onnx:", err)
	os.Exit(code)
}

func parseFlags(flags *flag.FlagSet, args []string) (config, error) {
	var c config
	flags.BoolVar(&c.fetch, "fetch", false, "put ONNX Runtime and the model into the user's cache directory, and exit")
	flags.BoolVar(&c.serve, "serve", false, "serve until interrupted instead of comparing")
	flags.BoolVar(&c.overHTTP, "http", false, "compare through the HTTP server, with its clients in this process")
	flags.StringVar(&c.files.Runtime, "runtime", "", "`path` of ONNX Runtime's shared library, instead of the fetched one")
	flags.StringVar(&c.files.Model, "model", "", "`path` of silero_vad.onnx, instead of the fetched one")
	flags.IntVar(&c.devices, "devices", min(max(runtime.GOMAXPROCS(0)/2, 1), 4), "`number` of sessions, each on one thread")
	flags.IntVar(&c.streams, "streams", 256, "largest `number` of streams at once, with -serve")
	flags.DurationVar(&c.within, "within", silero.FrameTime, "how soon the answer for a frame is in time")
	flags.StringVar(&c.addr, "addr", anyLoopbackPort, "`address` to listen on, with -serve")
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	given := make(map[string]bool)
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	switch {
	case flags.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case c.fetch && len(given) > 1:
		return c, errors.New("-fetch takes no other flag")
	case c.serve && c.overHTTP:
		return c, errors.New("-http and -serve exclude each other")
	case !c.serve && (given["addr"] || given["streams"]):
		return c, errors.New("-addr and -streams need -serve")
	case c.devices < 1 || c.devices > 256:
		return c, fmt.Errorf("-devices is %d, want 1 to 256", c.devices)
	case c.streams < 1:
		return c, fmt.Errorf("-streams is %d, want at least 1", c.streams)
	case c.within < time.Millisecond || c.within > time.Second:
		return c, fmt.Errorf("-within is %v, want 1ms to 1s", c.within)
	}
	return c, nil
}

func (c config) run(ctx context.Context, out io.Writer) (err error) {
	if c.fetch {
		return install.Fetch(ctx, out)
	}
	sessions, err := openDevices(c.files, c.devices)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sessions.close()) }()
	if c.serve {
		return c.keepServing(ctx, sessions, out)
	}
	return comparison{
		devices: sessions, within: c.within, overHTTP: c.overHTTP, out: out,
		rounds: 9, settling: 10, counted: 50, floodTime: 500 * time.Millisecond,
	}.run(ctx)
}

// keepServing serves until ctx ends, with a sample file to try.
func (c config) keepServing(ctx context.Context, sessions devices, out io.Writer) (err error) {
	sample, err := os.CreateTemp("", "speech-*.wav")
	if err != nil {
		return err
	}
	defer os.Remove(sample.Name())
	_, err = sample.Write(sampleWAV)
	if err = errors.Join(err, sample.Close()); err != nil {
		return err
	}

	d, err := newDetector(ctx, sessions, queueOptions(maxBatch, c.streams, c.within))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	ln, err := net.Listen("tcp", c.addr)
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Fprintf(out, "Serving up to %d streams until Ctrl-C. To find the speech in a file:\n\n", c.streams)
	fmt.Fprintf(out, "  curl --data-binary \"@%s\" %s\n\n", sample.Name(), streamURL(ln))
	return newServer(d, c.streams).serve(ctx, ln)
}

// streamURL returns where a client on this machine reaches a server on ln.
func streamURL(ln net.Listener) string {
	addr := *ln.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + addr.String() + "/vad"
}
