package form

import (
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// definitions has the shapes that zod and pydantic write.
const definitions = `{
	"Code":{"type":"string","description":"A code"},
	"Order":{"enum":["asc","desc"],"type":"string"},
	"Level":{"enum":[1,2,3],"type":"integer","default":2},
	"a/b c":{"type":"boolean"},
	"Tree":{"type":"object","required":["label"],"properties":{"label":{"$ref":"#/$defs/Code"},"child":{"anyOf":[{"$ref":"#/$defs/Tree"},{"type":"null"}]}}},
	"Loop":{"anyOf":[{"$ref":"#/$defs/Loop"},{"$ref":"#/$defs/Loop"}]},
	"Lists":{"type":"array","items":{"$ref":"#/$defs/Lists"}}}`

// field returns the property x of a schema that also has the definitions.
func field(schema string) Field {
	return Fields(wire.Fields([]byte(`{"properties":{"x":` + schema + `},"$defs":` + definitions + `}`)))[0]
}

// wantResult checks a JSON value, or an error that contains wantErr if that is set.
func wantResult(t *testing.T, input string, got []byte, err error, want, wantErr string) {
	t.Helper()
	switch {
	case wantErr != "":
		if err == nil || !strings.Contains(err.Error(), wantErr) {
			t.Errorf("%s: got %s, %v; want an error with %q", input, got, err, wantErr)
		}
	case err != nil || string(got) != want:
		t.Errorf("%s: got %s, %v; want %s", input, got, err, want)
	}
}

func TestParse(t *testing.T) {
	const integers = `{"type":"array","items":{"type":"integer"}}`
	for _, tt := range []struct{ schema, text, want, wantErr string }{
		{schema: `{"type":"string"}`, text: "007", want: `"007"`},
		{schema: `{"type":"string"}`, text: ` say "hi" `, want: `" say \"hi\" "`},
		{schema: `{"type":"string"}`, text: "", want: `""`},
		{schema: `{"type":["integer","string"]}`, text: "12", want: `"12"`},

		{schema: `{"type":"integer"}`, text: " -9007199254740993 ", want: "-9007199254740993"},
		{schema: `{"type":"integer"}`, text: "1.5", wantErr: `x takes a value of type integer, not "1.5"`},
		{schema: `{"type":"integer"}`, text: "007", wantErr: "type integer"},
		{schema: `{"type":"integer"}`, text: "", wantErr: "type integer"},
		{schema: `{"type":"integer"}`, text: "yes", wantErr: "type integer"},
		{schema: `{"type":"number"}`, text: "2", want: "2"},
		{schema: `{"type":"number"}`, text: "1.10e3", want: "1.10e3"},
		{schema: `{"type":"number"}`, text: "NaN", wantErr: "type number"},

		{schema: `{"type":"boolean"}`, text: "false", want: "false"},
		{schema: `{"type":"boolean"}`, text: "Y", want: "true"},
		{schema: `{"type":"boolean"}`, text: "No", want: "false"},
		{schema: `{"type":"boolean"}`, text: "1", wantErr: "type boolean"},

		{schema: `{"type":["integer","null"]}`, text: "null", want: "null"},
		{schema: `{"anyOf":[{"type":"null"},{"type":"integer"}]}`, text: "3", want: "3"},
		{schema: `{"oneOf":[{"type":"null"},{"type":"integer"}]}`, text: "x", wantErr: "type integer or null"},

		{schema: `{"type":"object"}`, text: `{"a":1}`, want: `{"a":1}`},
		{schema: `{"type":"object"}`, text: `{"a":1,"a":2}`, wantErr: "type object"},
		{schema: `{"type":"object"}`, text: `[]`, wantErr: "type object"},

		{schema: integers, text: "[1,2]", want: "[1,2]"},
		{schema: integers, text: "1", want: "[1]"},
		{schema: integers, text: "one", wantErr: "type integer"},
		{schema: integers, text: "[1,", wantErr: "type array"},
		{schema: `{"type":"array","items":{"type":"string"}}`, text: "1", want: `["1"]`},

		// An alternative without a type allows any, unless the field's own type limits it.
		{schema: `{"anyOf":[{"$ref":"#/$defs/Filter"},{"type":"null"}]}`, text: `{"a":1}`, want: `{"a":1}`},
		{schema: `{"anyOf":[{"enum":["a","b"]},{"type":"null"}]}`, text: "a", want: `"a"`},
		{schema: `{"anyOf":[{},{"type":"null"}]}`, text: "null", want: "null"},
		{schema: `{"anyOf":[{"$ref":"#/$defs/Filter"},{"type":"string"}]}`, text: "1.10", want: `"1.10"`},
		{schema: `{"type":"integer","anyOf":[{"minimum":5},{"maximum":1}]}`, text: "x", wantErr: "type integer"},

		{schema: `{}`, text: "12", want: "12"},
		{schema: `{}`, text: "twelve", want: `"twelve"`},
		{schema: `true`, text: `{"a":1}`, want: `{"a":1}`},
	} {
		got, err := field(tt.schema).Parse(tt.text)
		wantResult(t, tt.schema+" with "+tt.text, got, err, tt.want, tt.wantErr)
	}
}

func TestSummary(t *testing.T) {
	for _, tt := range []struct{ schema, want string }{
		{`{}`, "any"},
		{`{"type":["null","integer"],"default":5}`, "integer or null, default 5"},
		{`{"type":"string","enum":["asc","desc"]}`, "string: asc | desc"},
		{`{"type":"string","oneOf":[{"const":"r","title":"Red"},{"const":"g"}]}`, "string: r | g"},
		{`{"type":"array","items":{"anyOf":[{"const":"r"},{"const":"g"}]}}`, "array: r | g"},
		{`{"type":"boolean"}`, "boolean"},
		{`{"anyOf":[{"$ref":"#/$defs/Order"},{"type":"null"}],"default":null}`, "string or null: asc | desc"},
		{`{"type":["string","null"],"enum":["a",null]}`, "string or null: a"},
		{`{"$ref":"#/$defs/Level"}`, "integer: 1 | 2 | 3, default 2"},
		{`{"allOf":[{"$ref":"#/$defs/Level"}],"default":3}`, "integer: 1 | 2 | 3, default 3"},
		{`{"anyOf":[{"type":"array","items":{"$ref":"#/$defs/Order"}},{"type":"null"}]}`, "array or null: asc | desc"},
		{`{"anyOf":[{"type":"integer"},{"type":"string","const":"all"}]}`, `"all" or integer`},
		{`{"$ref":"#/$defs/Lists"}`, "array"},
	} {
		if got := field(tt.schema).Summary(); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.schema, got, tt.want)
		}
	}
}

const objectSchema = `{"required":["n"],"properties":{"zip":{"type":"string"},"n":{"type":"integer"},"tags":{"type":"array","items":{"type":"string"}}}}`

func TestFieldsKeepTheSchemasOrder(t *testing.T) {
	var got []string
	for _, f := range Fields(wire.Fields([]byte(objectSchema))) {
		got = append(got, f.Name+": "+f.Summary())
	}
	if want := []string{"zip: string", "n: integer, required", "tags: array"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestParsePairs(t *testing.T) {
	for _, tt := range []struct{ pairs, want, wantErr string }{
		{pairs: "", want: `{}`},
		{pairs: "n=1 zip=1", want: `{"n":1,"zip":"1"}`},
		{pairs: "zip=a=b", want: `{"zip":"a=b"}`},
		{pairs: `tags=a tags=["b","c"] tags=d`, want: `{"tags":["a","b","c","d"]}`},
		{pairs: "other=true more=text", want: `{"other":true,"more":"text"}`},
		{pairs: "n=1 n=2", wantErr: "n is given twice"},
		{pairs: "zip=1 n=x", wantErr: "n takes a value of type integer"},
	} {
		got, err := ParsePairs(Fields(wire.Fields([]byte(objectSchema))), strings.Fields(tt.pairs))
		wantResult(t, tt.pairs, got.JSON(), err, tt.want, tt.wantErr)
	}
}

func TestParseArguments(t *testing.T) {
	for _, tt := range []struct{ text, want, wantErr string }{
		{text: `{"a": 1.0}`, want: `{"a": 1.0}`},
		{text: "\ufeff {}\r\n", want: `{}`},
		{text: "", wantErr: "not valid JSON"},
		{text: `{a: 1}`, wantErr: "not valid JSON"},
		{text: `{} {}`, wantErr: "not valid JSON"},
		{text: `{"a":{"b":1,"b":2}}`, wantErr: "not valid JSON"},
		{text: `[1]`, wantErr: "must be a JSON object"},
	} {
		got, err := ParseArguments([]byte(tt.text))
		wantResult(t, tt.text, got, err, tt.want, tt.wantErr)
	}
}
