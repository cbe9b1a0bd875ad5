package form

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	code           = `{"$ref":"#/$defs/Code"}`
	nullableCode   = `{"anyOf":[` + code + `,{"type":"null"}]}`
	texts          = `{"type":"array","items":{"type":"string"}}`
	nullableTexts  = `{"anyOf":[` + texts + `,{"type":"null"}],"default":null}`
	textOrTexts    = `{"anyOf":[{"type":"string"},` + texts + `]}`
	integerOrAll   = `{"anyOf":[{"type":"integer"},{"type":"string","const":"all"}]}`
	pydanticTuple  = `{"type":"array","prefixItems":[{"type":"string"},{"type":"integer"}]}`
	draftSevenPair = `{"type":"array","items":[{"type":"string"},{"type":"integer"}]}`
)

func TestShapesOfZodAndPydantic(t *testing.T) {
	for _, tt := range []struct{ schema, text, want, wantErr string }{
		{schema: code, text: "10023", want: `"10023"`},
		{schema: nullableCode, text: "true", want: `"true"`},
		{schema: `{"allOf":[` + code + `]}`, text: "1.10", want: `"1.10"`},
		{schema: `{"$ref":"#/$defs/Tree/properties/label"}`, text: "1", want: `"1"`},
		{schema: `{"$ref":"#/$defs/Tree/properties/child/anyOf/0"}`, text: "1", wantErr: "type object"},
		{schema: `{"$ref":"#/$defs/a~1b%20c"}`, text: "yes", want: "true"},
		{schema: `{"$ref":"#"}`, text: `{"x":{}}`, want: `{"x":{}}`},
		{schema: `{"$ref":"#/$defs/Loop"}`, text: "12", want: "12"},
		{schema: `{"$ref":"other.json#/$defs/Code"}`, text: "12", want: "12"},

		{schema: nullableTexts, text: "10023", want: `["10023"]`},
		{schema: nullableTexts, text: "null", want: "null"},
		{schema: nullableTexts, text: "[WIP] fix", want: `["[WIP] fix"]`},
		{schema: texts, text: `["a", "b"`, wantErr: "type array"},
		{schema: texts, text: `['a']`, wantErr: "type array"},
		{schema: `{"type":"array","items":` + code + `}`, text: "1", want: `["1"]`},

		{schema: textOrTexts, text: "12", want: `"12"`},
		{schema: textOrTexts, text: `["a","b"]`, want: `["a","b"]`},
		{schema: textOrTexts, text: "[1]", want: `"[1]"`},
		{schema: `{"type":["string","object"]}`, text: `{"a":1}`, want: `{"a":1}`},
		{schema: `{"type":["string","null"]}`, text: "null", want: `"null"`},
		{schema: integerOrAll, text: "5", want: "5"},
		{schema: integerOrAll, text: "all", want: `"all"`},
		{schema: `{"anyOf":[{"type":"boolean"},{"enum":["auto","no"]}]}`, text: "no", want: `"no"`},
		{schema: `{"anyOf":[{"type":"boolean"},{"type":"string","const":"auto"}]}`, text: "true", want: "true"},
		{schema: `{"anyOf":[{"type":"string","format":"date-time"},{"type":"integer"}]}`, text: "17", want: "17"},
		{schema: `{"anyOf":[{"type":"string","pattern":"^\\d+px$"},{"type":"number"}]}`, text: "17", want: "17"},
		{schema: `{"type":"string","pattern":"^a$"}`, text: `"b"`, want: `"\"b\""`},
		{schema: `{"enum":["1","2"]}`, text: "1", want: `"1"`},
		{schema: `{"$ref":"#/$defs/Level"}`, text: "3", want: "3"},

		{schema: `{"type":"number"}`, text: ".5", want: "0.5"},
		{schema: `{"type":"number"}`, text: "-.50e2", want: "-0.50e2"},
		{schema: `{"type":"integer"}`, text: "+5.", want: "5"},
		{schema: `{"type":"integer"}`, text: ".5", wantErr: "type integer"},
		{schema: `{"type":"number"}`, text: "-.", wantErr: "type number"},
		{schema: `{}`, text: ".5", want: `".5"`},
	} {
		got, err := field(tt.schema).Parse(tt.text)
		wantResult(t, tt.schema+" with "+tt.text, got, err, tt.want, tt.wantErr)
		got, err = field(tt.schema).ParseAll([]string{tt.text})
		wantResult(t, tt.schema+" with the pair "+tt.text, got, err, tt.want, tt.wantErr)
	}
}

func TestOnlyAPairIsJSONWhereTheStringIsIndirect(t *testing.T) {
	for _, tt := range []struct{ schema, text, wantPair, wantControl string }{
		{code, `"12"`, `"12"`, `"\"12\""`},
		{nullableCode, "null", "null", `"null"`},
		{nullableTexts, `"12"`, `["12"]`, `["\"12\""]`},
		{`{"anyOf":[` + code + `,{"type":"integer"}]}`, "12", "12", `"12"`},
		{texts, `"12"`, `["\"12\""]`, `["\"12\""]`},
		{`{"type":"string","allOf":[` + code + `]}`, `"12"`, `"\"12\""`, `"\"12\""`},
	} {
		got, err := field(tt.schema).ParseAll([]string{tt.text})
		wantResult(t, tt.schema+" with the pair "+tt.text, got, err, tt.wantPair, "")
		got, err = field(tt.schema).Parse(tt.text)
		wantResult(t, tt.schema+" with "+tt.text, got, err, tt.wantControl, "")
	}
}

func TestListsFromRepeatedKeysAndFromLines(t *testing.T) {
	for _, tt := range []struct{ schema, lines, want, wantErr string }{
		{schema: nullableTexts, lines: "10023\n[WIP] fix", want: `["10023","[WIP] fix"]`},
		{schema: texts, lines: "[WIP] fix\n[x]", want: `["[WIP] fix","[x]"]`},
		{schema: textOrTexts, lines: "a\n1", want: `["a","1"]`},
		{schema: pydanticTuple, lines: "1\n2\n3", want: `["1",2,3]`},
		{schema: draftSevenPair, lines: "1\n2", want: `["1",2]`},
		{schema: draftSevenPair, lines: "1\nb", wantErr: "type integer"},
		{schema: texts, lines: "[\"a\",\nb", wantErr: "x "},
	} {
		got, err := field(tt.schema).ParseAll(strings.Split(tt.lines, "\n"))
		wantResult(t, tt.schema+" with the pairs "+tt.lines, got, err, tt.want, tt.wantErr)
		got, err = field(tt.schema).ParseLines(tt.lines)
		wantResult(t, tt.schema+" with the lines "+tt.lines, got, err, tt.want, tt.wantErr)
	}
}

func TestProperties(t *testing.T) {
	const cat = `{"type":"object","required":["kind","lives"],"properties":{"kind":{"const":"cat"},"lives":{"type":"integer"}}}`
	const dog = `{"type":"object","required":["kind"],"properties":{"kind":{"const":"dog"}}}`
	for schema, want := range map[string][]string{
		`{"anyOf":[{"$ref":"#/$defs/Tree"},{"type":"null"}]}`: {"label (string, required) A code", "child (object or null) "},
		`{"oneOf":[` + cat + `,` + dog + `]}`:                 {"kind (string: cat | dog, required) ", "lives (integer) "},
		`{"allOf":[` + dog + `,{"properties":{"n":{}}}]}`:     {"kind (string: dog, required) ", "n (any) "},
		`{"type":"string"}`:                                   nil,
	} {
		var got []string
		for _, f := range field(schema).Properties() {
			got = append(got, fmt.Sprintf("%s (%s) %s", f.Name, f.Summary(), f.Description))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", schema, got, want)
		}
	}
}

func TestOnlyRequiredDefaultsAreAdded(t *testing.T) {
	fields := Fields(wire.Fields([]byte(`{"required":["a","b","c","d"],"properties":{
		"a":{"default":1},"b":{"default":2},"c":{"default":null},"d":{},"e":{"default":5}}}`)))
	got := WithRequiredDefaults(wire.Fields([]byte(`{"b":null}`)), fields)
	wantResult(t, "b=null", got.JSON(), nil, `{"b":null,"a":1,"c":null}`, "")
}

func TestResolvingIsLimited(t *testing.T) {
	// chain returns a schema whose property x leads through a number of definitions to a string.
	chain := func(length int, link string) []Field {
		var defined []string
		for i := range length {
			defined = append(defined, fmt.Sprintf(`"%d":`, i)+strings.ReplaceAll(link, "NEXT", fmt.Sprintf(`{"$ref":"#/$defs/%d"}`, i+1)))
		}
		return Fields(wire.Fields(fmt.Appendf(nil, `{"properties":{"x":{"$ref":"#/$defs/0"},"y":{"type":"string"}},"$defs":{%s,"%d":{"type":"string"}}}`,
			strings.Join(defined, ","), length)))
	}
	for _, tt := range []struct {
		name   string
		fields []Field
		want   string
	}{
		{"the longest chain", chain(maxDepth-1, "NEXT"), `{"x":"1","y":"1"}`},
		{"a longer chain", chain(maxDepth, "NEXT"), `{"x":1,"y":"1"}`},
		{"unions that multiply", chain(15, `{"anyOf":[NEXT,NEXT,NEXT,NEXT,NEXT,NEXT]}`), `{"x":1,"y":"1"}`},
		{"intersections that multiply", chain(15, `{"allOf":[NEXT,NEXT,NEXT,NEXT,NEXT,NEXT]}`), `{"x":1,"y":"1"}`},
	} {
		got, err := ParsePairs(tt.fields, []string{"x=1", "y=1"})
		wantResult(t, tt.name, got.JSON(), err, tt.want, "")
	}

	got, err := field(`{"$ref":"#/$defs/Lists"}`).Parse("1")
	wantResult(t, "a list of itself", got, err, strings.Repeat("[", maxDepth+1)+"1"+strings.Repeat("]", maxDepth+1), "")
	wide := field(`{"type":"string","oneOf":[` + strings.Repeat(`{"const":"a"},`, maxVariants) + `{"const":"b"}]}`)
	if got := wide.Summary(); got != "string" {
		t.Errorf("a union past the limit is %q, want string", got)
	}
}
