package render

import (
	"fmt"
	"go/format"
	"reflect"
	"strings"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/cmd/batchtune/internal/study"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
)

// Code returns Go statements that declare the best setting: poolOptions, and
// queueOptions, which for several models is a map by their names.
func Code(s *study.Study) (string, error) {
	best := s.Best()
	var code strings.Builder
	fmt.Fprintf(&code, "poolOptions := batching.Options{Workers: %d", best.Workers)
	if best.Policy != study.RoundRobin {
		fmt.Fprintf(&code, ", Policy: batching.%s()", best.Policy)
	}
	code.WriteString("}\n")

	if len(best.Queues) == 1 {
		fmt.Fprintf(&code, "queueOptions := batching.QueueOptions%s\n", literal(best.Queues[0], &s.Workload[0]))
	} else {
		code.WriteString("queueOptions := map[string]batching.QueueOptions{\n")
		for i, o := range best.Queues {
			fmt.Fprintf(&code, "%q: %s,\n", o.Name, literal(o, &s.Workload[i]))
		}
		code.WriteString("}\n")
	}
	formatted, err := format.Source([]byte(code.String()))
	return string(formatted), err
}

// literal returns the braces of a QueueOptions, with the fields that are not zero.
func literal(o batching.QueueOptions, m *workload.Model) string {
	var body strings.Builder
	if m.Sized() {
		body.WriteString("// Pass batching.WithSize to NewBatcher.\n")
	}
	v := reflect.ValueOf(o)
	for _, field := range reflect.VisibleFields(v.Type()) {
		value := v.FieldByIndex(field.Index)
		if value.IsZero() {
			continue
		}
		text := fmt.Sprintf("%#v", value) // quotes a string
		if d, ok := reflect.TypeAssert[time.Duration](value); ok {
			text = durationLiteral(d)
		}
		fmt.Fprintf(&body, "%s: %s,\n", field.Name, text)
	}
	return "{\n" + body.String() + "}"
}

func durationLiteral(d time.Duration) string {
	unit := time.Second
	for _, name := range []string{"Second", "Millisecond", "Microsecond"} {
		if d%unit == 0 {
			return fmt.Sprintf("%d * time.%s", d/unit, name)
		}
		unit /= 1000
	}
	return fmt.Sprintf("%d * time.Nanosecond", d)
}
