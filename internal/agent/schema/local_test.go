package schema_test

import (
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// repairLocal returns what becomes of the schema of one argument.
func repairLocal(t *testing.T, argument string) string {
	t.Helper()
	repaired := repair(t, schema.Local, `{"type":"object","properties":{"x":`+argument+`}}`)
	return string(wire.Fields(repaired.JSON).Object("properties").Get("x"))
}

func TestLocalKeepsPatternsThatCompile(t *testing.T) {
	for _, pattern := range []string{
		`^[a-z0-9_-]+$`, `^[0-9]{4}-[0-9]{2}$`, `^(asc|desc)$`, `^v[0-9]+(\.[0-9]+)*$`, `^[^\n\]]{1,1000}$`, `^#.*$`,
	} {
		in := `{"type":"string","pattern":` + string(wire.Quote(pattern)) + `}`
		if got := repairLocal(t, in); got != in {
			t.Errorf("%s became %s", in, got)
		}
	}
}

func TestLocalDescribesOtherPatterns(t *testing.T) {
	for _, pattern := range []string{
		`a`, `^a`, `a$`, `^a\$`, `^a$|^b$`, // These are not anchored, or not only at the ends.
		`^\d+$`, `^[\w]+$`, `^[a\-z]$`, `^[a\.]$`, `^a\/b$`, // The grammar has none of these escapes.
		`^a]$`, `^a}$`, `^(?:a|b)$`, `^[[:alpha:]]$`, `^é+$`, `^a+?$`, `^ab\.?$`, `^a{0}$`,
		`^(a|)+$`, `^(a?b*)*$`, `^(a{0,1000}b{0,1000})?$`,
	} {
		got := repairLocal(t, `{"type":"string","pattern":`+string(wire.Quote(pattern))+`}`)
		want := `{"type":"string","description":` + string(wire.Quote("Must match the regular expression /"+pattern+"/.")) + `}`
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLocalKeywords(t *testing.T) {
	const scalars = `{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"object"}`
	for _, c := range []struct{ in, want string }{
		{`{"type":"string","pattern":""}`, `{"type":"string"}`},
		{`{"type":"string","maxLength":1000}`, `{"type":"string","maxLength":1000}`},
		{`{"type":"string","description":"A note.","minLength":1,"maxLength":2000}`,
			`{"type":"string","description":"A note. At most 2000 characters.","minLength":1}`},
		{`{"type":"string","minLength":5,"maxLength":2}`, `{"type":"string","description":"At least 5 characters. At most 2 characters."}`},
		{`{"type":["array","null"],"minItems":2001,"items":{"type":"string","maxLength":65536}}`,
			`{"type":["array","null"],"items":{"type":"string","description":"At most 65536 characters."},"description":"At least 2001 items."}`},
		{`{"type":"integer","minimum":0,"maximum":9223372036854775807}`, `{"type":"integer","minimum":0,"description":"At most 9223372036854775807."}`},
		{`{"type":"integer","exclusiveMinimum":-1e999}`, `{"type":"integer","description":"Greater than -1e999."}`},
		{`{"type":"number","maximum":1e308}`, `{"type":"number","maximum":1e308}`},
		{`{"type":"object","properties":{}}`, `{"type":"object"}`},
		{`{"description":"d"}`, `{"description":"d","anyOf":[` + scalars + `,{"type":"array","items":{"anyOf":[` + scalars + `]}},{"type":"null"}]}`},
		{`{"type":"object","default":{"$ref":"x"},"examples":[{"$ref":"x"}]}`, `{"type":"object"}`},
		{`{"const":{"$ref":"x"}}`, `{"type":"object","description":"One of [{\"$ref\":\"x\"}]."}`},
		{`{"properties":{"$ref":{"type":"string"}},"required":["$ref"]}`,
			`{"type":"object","additionalProperties":true,"description":"It also has the property \"$ref\"."}`},
		{`{"properties":{"a[]":{"type":"string"}},"additionalProperties":true}`, `{"type":"object","properties":{"a[]":{"type":"string"}}}`},
	} {
		if got := repairLocal(t, c.in); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.in, got, c.want)
		}
	}
}

func TestLocalRenamesAnArgumentThatLooksLikeAReference(t *testing.T) {
	repaired := repair(t, schema.Local, `{"properties":{"$ref":{"type":"string"},"$top":{"type":"integer"}}}`)
	if want := `{"type":"object","properties":{"_ref":{"type":"string"},"$top":{"type":"integer"}}}`; string(repaired.JSON) != want {
		t.Errorf("got %s, want %s", repaired.JSON, want)
	}
	if got := repaired.Restore([]byte(`{"_ref":"a"}`)); string(got) != `{"$ref":"a"}` {
		t.Errorf("restored %s", got)
	}
}
