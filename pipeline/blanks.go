package pipeline

import (
	"cmp"
	"math"
	"reflect"
	"slices"
)

// blanks are what gob does not record about values that it takes for zero: whether
// an empty slice or map is nil, and the sign of a zero in a field. One walk notes
// them from the originals, and the same walk puts them back into the decoded values.
type blanks struct {
	marks     []bool
	restoring bool
}

// swap notes a mark, or returns the one that was noted in its place.
func (b *blanks) swap(mark bool) bool {
	if b.restoring {
		mark, b.marks = b.marks[0], b.marks[1:]
	} else {
		b.marks = append(b.marks, mark)
	}
	return mark
}

// A walker visits the blanks of a value in a fixed order. It writes to the value
// only when restoring.
type walker func(reflect.Value, *blanks)

func walkNumber(v reflect.Value, b *blanks) {
	sign := func(x float64) float64 {
		if b.swap(math.Signbit(x)) {
			return math.Copysign(0, -1)
		}
		return 0
	}
	switch {
	case v.CanFloat() && v.Float() == 0:
		if zero := sign(v.Float()); b.restoring {
			v.SetFloat(zero)
		}
	case v.CanComplex() && v.Complex() == 0:
		if zero := complex(sign(real(v.Complex())), sign(imag(v.Complex()))); b.restoring {
			v.SetComplex(zero)
		}
	}
}

func walkEmpty(v reflect.Value, b *blanks) {
	switch wasNil := b.swap(v.IsNil()); {
	case wasNil == v.IsNil():
	case wasNil:
		v.SetZero()
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	default:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
}

func structWalker(fields []walker) walker {
	if !slices.ContainsFunc(fields, func(w walker) bool { return w != nil }) {
		return nil
	}
	return func(v reflect.Value, b *blanks) {
		for i, walk := range fields {
			if walk != nil {
				walk(v.Field(i), b)
			}
		}
	}
}

// containerWalker is for a pointer, array, slice or map. elem may be nil.
func containerWalker(kind reflect.Kind, elem walker) walker {
	canBeEmpty := kind == reflect.Slice || kind == reflect.Map
	if elem == nil && !canBeEmpty {
		return nil
	}
	return func(v reflect.Value, b *blanks) {
		switch {
		case canBeEmpty && v.Len() == 0:
			walkEmpty(v, b)
		case elem == nil:
		case kind == reflect.Map:
			walkMap(v, b, elem)
		case kind != reflect.Pointer:
			for i := range v.Len() {
				elem(v.Index(i), b)
			}
		case !v.IsNil():
			elem(v.Elem(), b)
		}
	}
}

func walkMap(m reflect.Value, b *blanks, elem walker) {
	keys := m.MapKeys()
	slices.SortFunc(keys, func(x, y reflect.Value) int {
		switch {
		case x.CanInt():
			return cmp.Compare(x.Int(), y.Int())
		case x.CanUint():
			return cmp.Compare(x.Uint(), y.Uint())
		default:
			return cmp.Compare(x.String(), y.String())
		}
	})
	v := reflect.New(m.Type().Elem()).Elem()
	for _, key := range keys {
		v.Set(m.MapIndex(key))
		if elem(v, b); b.restoring {
			m.SetMapIndex(key, v)
		}
	}
}
