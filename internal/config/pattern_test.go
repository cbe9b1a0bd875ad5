package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, tt := range []struct {
		glob, name string
		want       bool
	}{
		{"get", "get", true}, {"get", "Get", false}, {"get", "get_x", false},
		{"get[1]", "get[1]", true}, {"get[1]", "get1", true},
		{"*", "", true}, {"a*c", "a/b\nc", true}, {"a*c", "acb", false}, {"*_x*", "a_b_xy", true},
		{"?", "é", true}, {"?", "", false},
		{"[a-c]", "b", true}, {"[!a-c]", "b", false}, {"[!a]", "b", true}, {"[^a]", "b", false}, {"[c-a]", "b", false},
		{"[]]", "]", true}, {"[!]]", "a", true}, {"[a-]", "-", true}, {"[a*", "[ab", true},
		{`\*`, `\a`, true}, {`\*`, "*", false},
		{strings.Repeat("*a", 100) + "b", strings.Repeat("a", 1000), false},
	} {
		if got := (Pattern{Text: tt.glob}).Match(tt.name); got != tt.want {
			t.Errorf("%q on %q: got %v", tt.glob, tt.name, got)
		}
	}
}

func TestSuggest(t *testing.T) {
	candidates := []string{"include", "exclude", "list-items.v2", "list_items_v2", "pin", "a"}
	for word, want := range map[string]string{
		"exlude": "exclude", "inculde": "include", "EXCLUDED": "exclude", "listItemsV2": "list-items.v2", "list_items_v2": "list_items_v2",
		"pni": "pin", "b": "", "": "", "pong": "", "elsewhere": "",
	} {
		same(t, want, Suggest(word, candidates))
	}
}

// A field added to Connection but not to Equal would make a reload miss its change.
func TestEqualSeesEveryField(t *testing.T) {
	for field := range reflect.TypeFor[Connection]().Fields() {
		if !field.IsExported() {
			continue
		}
		var changed Connection
		switch v := reflect.ValueOf(&changed).Elem().FieldByIndex(field.Index); v.Kind() {
		case reflect.String:
			v.SetString("x")
		case reflect.Bool:
			v.SetBool(true)
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case reflect.Map:
			v.Set(reflect.ValueOf(map[string]string{"x": ""}))
		default:
			first := v.Field(0)
			if first.Kind() == reflect.String {
				first.SetString("x")
			} else {
				first.SetBool(true)
			}
		}
		if changed.Equal(Connection{}) {
			t.Errorf("Equal ignores %s", field.Name)
		}
	}
}
