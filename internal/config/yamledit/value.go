package yamledit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// A Value is nil, a string, a bool, a [Literal], a []Value or a [Map]. [Doc.Set] also accepts an
// int, a float64, a []string and a map[string]string.
type Value = any

// A Literal is the text of an unquoted scalar that some YAML parser reads as something other than a
// string, such as 30, 007 or on.
type Literal string

// A Map is a mapping that keeps its order.
type Map []Entry

// An Entry is a key of a [Map] with its value.
type Entry struct {
	Key   string
	Value Value
}

// Get returns the value under key.
func (m Map) Get(key string) (Value, bool) {
	if i := m.index(key); i >= 0 {
		return m[i].Value, true
	}
	return nil, false
}

// With returns a copy in which key has that value. A new key comes last.
func (m Map) With(key string, value Value) Map {
	m = slices.Clone(m)
	if i := m.index(key); i >= 0 {
		m[i].Value = value
		return m
	}
	return append(m, Entry{key, value})
}

// Without returns a copy that lacks key.
func (m Map) Without(key string) Map {
	return slices.DeleteFunc(slices.Clone(m), func(e Entry) bool { return e.Key == key })
}

func (m Map) index(key string) int {
	return slices.IndexFunc(m, func(e Entry) bool { return e.Key == key })
}

// Text returns a scalar as text, and "" for any other value.
func Text(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case Literal:
		return string(v)
	case bool:
		return strconv.FormatBool(v)
	}
	return ""
}

// Items returns a list's items, or any other value but nil as the only item.
func Items(v Value) []Value {
	if list, ok := v.([]Value); ok || v == nil {
		return list
	}
	return []Value{v}
}

// normalize converts the additional types that [Doc.Set] accepts to the types that [Doc.Get]
// returns.
func normalize(v Value) (_ Value, err error) {
	switch v := v.(type) {
	case nil, string, bool, Literal:
		return v, nil
	case int:
		return Literal(strconv.Itoa(v)), nil
	case float64:
		return Literal(strconv.FormatFloat(v, 'f', -1, 64)), nil
	case []string:
		list := make([]Value, len(v))
		for i, item := range v {
			list[i] = item
		}
		return list, nil
	case map[string]string:
		m := Map{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			m = append(m, Entry{key, v[key]})
		}
		return m, nil
	case []Value:
		list := make([]Value, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			list[i], err = normalize(v[i])
		}
		return list, err
	case Map:
		m := slices.Clone(v)
		for i := 0; i < len(v) && err == nil; i++ {
			m[i].Value, err = normalize(v[i].Value)
		}
		return m, err
	}
	return nil, fmt.Errorf("a %T can't be written as YAML", v)
}

// withValue returns a copy of v that has value at path, and adds any missing mappings on the way.
func withValue(v Value, path []string, value Value) Value {
	if len(path) == 0 {
		return value
	}
	m, _ := v.(Map)
	old, _ := m.Get(path[0])
	return m.With(path[0], withValue(old, path[1:], value))
}

// DifferencesFrom lists the paths of the keys at which d differs from an earlier document.
func (d *Doc) DifferencesFrom(earlier *Doc) [][]string {
	return mapDifferences(earlier.value, d.value, nil)
}

// differences lists the paths at which two values differ. The order of keys does not count.
func differences(a, b Value, path []string) [][]string {
	same := false
	switch a := a.(type) {
	case Map:
		if b, ok := b.(Map); ok {
			return mapDifferences(a, b, path)
		}
	case []Value:
		b, ok := b.([]Value)
		same = ok && slices.EqualFunc(a, b, equal)
	default:
		same = a == b
	}
	if same {
		return nil
	}
	return [][]string{slices.Clone(path)}
}

func mapDifferences(a, b Map, path []string) (found [][]string) {
	unpaired := map[string][]Value{} // a list for each key, because a key may be duplicated
	for _, e := range b {
		unpaired[e.Key] = append(unpaired[e.Key], e.Value)
	}
	for _, e := range a {
		at := append(slices.Clip(path), e.Key)
		if others := unpaired[e.Key]; len(others) > 0 {
			found = append(found, differences(e.Value, others[0], at)...)
			unpaired[e.Key] = others[1:]
		} else {
			found = append(found, at)
		}
	}
	for _, e := range b {
		if len(unpaired[e.Key]) > 0 {
			found = append(found, append(slices.Clip(path), e.Key))
		}
	}
	return found
}

func equal(a, b Value) bool { return len(differences(a, b, nil)) == 0 }
