package modeltest

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/batching/batching/internal/core"
)

var (
	numSeeds   = flag.Int("seeds", 250, "try this many seeds, from 1 up")
	onlySeed   = flag.Int("seed", 0, "try only this seed")
	printSteps = flag.Bool("steps", false, "print each step before it is taken")
)

// scriptLen is enough bytes for about a hundred steps.
const scriptLen = 512

func TestMain(m *testing.M) {
	core.Checking.Store(true)
	m.Run()
}

func TestModel(t *testing.T) {
	first, last := 1, *numSeeds
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	for seed := first; seed <= last && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { play(t, scriptFor(seed)) })
	}
}

func FuzzModel(f *testing.F) {
	for seed := range 8 {
		f.Add(scriptFor(-seed))
	}
	f.Fuzz(func(t *testing.T, script []byte) { play(t, script[:min(len(script), 4*scriptLen)]) })
}

func scriptFor(seed int) []byte {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	script := make([]byte, scriptLen)
	for i := range script {
		script[i] = byte(r.Uint32())
	}
	return script
}

// play takes the steps of a script, and then closes everything. The bubble fails
// the test if that leaves a goroutine.
func play(t *testing.T, script []byte) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("test", t.Name())))
		d := newDrawer(script)
		spec := d.poolSpec()
		m, s := newModel(spec), newSystem(t, spec)

		var taken []step
		for st := range d.steps(m) {
			taken = append(taken, st)
			if *printSteps {
				fmt.Println(describe(st))
			}
			m.apply(st)
			st.onSystem(s)
			synctest.Wait()
			if m.raced {
				t.Log("stopped at a race, in step", m.step)
				s.abandon()
				return
			}
			if diff := difference(m.facts(), s.facts()); diff != "" {
				t.Errorf("the system and the model disagree after these steps:\n%s%s", history(spec, taken), diff)
				s.abandon()
				return
			}
		}
	})
}

func history(spec poolSpec, steps []step) string {
	var b strings.Builder
	fmt.Fprintf(&b, "     %s\n", describe(spec))
	for i, st := range steps {
		fmt.Fprintf(&b, "%4d %s\n", i+1, describe(st))
	}
	return b.String()
}

// describe prints a struct with the names of its type and fields.
func describe(v any) string {
	return strings.TrimPrefix(fmt.Sprintf("%T%+v", v, v), "modeltest.")
}
