package workload

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/batching/batching/cmd/batchtune/internal/trace"
)

// MaxFileBytes is the limit of a file of models.
const MaxFileBytes = 1 << 20

// ReadSpecs reads a list of models in YAML or JSON, bare or under the key "models".
// What a model leaves out comes from defaults.
func ReadSpecs(r io.Reader, defaults Spec) ([]Spec, error) {
	entries, err := readList(r)
	if err != nil {
		return nil, err
	}
	specs := make([]Spec, len(entries))
	lines := map[string]int{}
	for i, entry := range entries {
		s := &specs[i]
		*s = defaults
		if err := s.decode(entry); err != nil {
			return nil, err
		}
		name := s.Options.Name
		if name == "" {
			return nil, fmt.Errorf("line %d: the model has no name", entry.Line)
		}
		if err := s.Check(); err != nil {
			return nil, fmt.Errorf("line %d: model %q: %w", entry.Line, name, err)
		}
		if line, taken := lines[name]; taken {
			return nil, fmt.Errorf("line %d: model %q is also on line %d", entry.Line, name, line)
		}
		lines[name] = entry.Line
	}
	return specs, nil
}

func readList(r io.Reader) ([]*yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("a file of models may have at most %d bytes", MaxFileBytes)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("the file is empty")
	}
	list := document.Content[0]
	if list.Kind == yaml.MappingNode && len(list.Content) == 2 && trace.Fold(list.Content[0].Value) == "models" {
		list = list.Content[1]
	}
	switch {
	case list.Kind != yaml.SequenceNode || len(list.Content) == 0:
		return nil, fmt.Errorf("line %d: expected a list of models, in YAML or JSON", list.Line)
	case len(list.Content) > trace.MaxModels:
		return nil, fmt.Errorf("there are %d models, and may be at most %d", len(list.Content), trace.MaxModels)
	default:
		return list.Content, nil
	}
}

// decode sets the flag that each key names.
func (s *Spec) decode(entry *yaml.Node) error {
	if entry.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected a model, with keys such as name and target", entry.Line)
	}
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	s.ModelFlags(fs)
	s.SettingFlags(fs)
	var names []string
	unset := map[string]flag.Value{}
	fs.VisitAll(func(f *flag.Flag) { names, unset[trace.Fold(f.Name)] = append(names, f.Name), f.Value })

	for i := 0; i < len(entry.Content); i += 2 {
		key, value := entry.Content[i], flagText(entry.Content[i+1])
		f, ok := unset[trace.Fold(key.Value)]
		if !ok {
			return fmt.Errorf("line %d: the key %.80q is repeated, or is none of %s", key.Line, key.Value, strings.Join(names, ", "))
		}
		delete(unset, trace.Fold(key.Value))
		if err := f.Set(value); err != nil {
			return fmt.Errorf("line %d: invalid value %.80q for %.80q: %w", key.Line, value, key.Value, err)
		}
	}
	return nil
}

// flagText writes a value as on a command line: a list as a,b and a map as k=a,l=b.
func flagText(n *yaml.Node) string {
	if n.Alias != nil {
		n = n.Alias
	}
	var text strings.Builder
	for i, part := range n.Content {
		switch {
		case n.Kind == yaml.MappingNode && i%2 == 1:
			text.WriteByte('=')
		case i > 0:
			text.WriteByte(',')
		}
		text.WriteString(part.Value)
	}
	return n.Value + text.String()
}
