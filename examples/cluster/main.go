// Cluster serves handwritten digits from three worker processes over NATS.
//
// By default it embeds a NATS server on loopback, starts the workers, restarts each of
// them under load, and checks every answer. With -nats it uses an existing cluster
// instead. With -worker it is one worker, to be run on as many machines as you like.
//
// The code to copy is in worker.go, and in demo.go the calls of the client.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// An address is how to reach NATS.
type address struct{ url, credentials string }

func main() {
	var to address
	flag.StringVar(&to.url, "nats", "", "`URL` of an existing cluster, or several with commas; default: an embedded server on loopback")
	flag.StringVar(&to.credentials, "creds", "", "NATS credentials `file`, with -nats")
	worker := flag.Bool("worker", false, "be one worker until interrupted, with -nats")
	workers := flag.Int("workers", 3, "worker processes to start; with 0, call those that already serve the cluster")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills

	var err error
	switch {
	case os.Getenv(urlVariable) != "":
		err = runChild(ctx)
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case *workers < 0 || *workers > 64:
		err = fmt.Errorf("-workers is %d, want 0 to 64", *workers)
	case to.url == "" && (*worker || *workers == 0 || to.credentials != ""):
		err = errors.New("-worker, -workers 0 and -creds need -nats")
	case *worker:
		err = to.use(func(nc *nats.Conn) error { return work(ctx, nc, os.Stdout) })
	default:
		err = run(ctx, to, *workers, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

// use gives f a connection.
func (a address) use(f func(*nats.Conn) error) error {
	opts := []nats.Option{nats.MaxReconnects(-1)}
	if a.credentials != "" {
		opts = append(opts, nats.UserCredentials(a.credentials))
	}
	nc, err := nats.Connect(a.url, opts...)
	if err != nil {
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	defer nc.Close()
	return f(nc)
}

// run gives the demo a NATS server, unless it has one.
func run(ctx context.Context, to address, workers int, out io.Writer) error {
	if to.url == "" {
		embedded, err := startNATS()
		if err != nil {
			return err
		}
		defer embedded.Shutdown()
		to.url = embedded.ClientURL()
		fmt.Fprintln(out, "NATS is at", to.url)
	}
	return to.use(func(nc *nats.Conn) error { return demo(ctx, nc, &fleet{to: to, out: out}, workers) })
}

func startNATS() (*server.Server, error) {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true})
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		s.Shutdown()
		return nil, errors.New("the embedded NATS server did not start")
	}
	return s, nil
}
