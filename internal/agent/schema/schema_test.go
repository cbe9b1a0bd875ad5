package schema_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
)

var dialects = []schema.Dialect{schema.OpenAI, schema.Anthropic, schema.Gemini, schema.Local}

// apiOf returns the stand-in whose rules a dialect must pass.
func apiOf(d schema.Dialect) modeltest.API {
	if d == schema.Local {
		return modeltest.LlamaCpp
	}
	return modeltest.API(d)
}

func repair(t *testing.T, d schema.Dialect, raw string) schema.Repaired {
	t.Helper()
	repaired, err := schema.Repair(d, "tool", []byte(raw))
	if err == nil {
		err = modeltest.CheckTool(apiOf(d), "tool", repaired.JSON)
	}
	if err != nil {
		t.Fatalf("%s: %v\nfrom %.2000s\nto   %.2000s", d, err, raw, repaired.JSON)
	}
	return repaired
}

func TestOneArgument(t *testing.T) {
	const definitions = `"$defs":{"a/b":{"type":"integer","description":"theirs"},"node":{"type":"object","properties":{"next":{"$ref":"#/$defs/node"}}}}`
	for _, c := range []struct {
		dialect  schema.Dialect
		in, want string
	}{
		{schema.OpenAI, `{"$ref":"#/$defs/a~1b","description":"ours"}`, `{"description":"ours","type":"integer"}`},
		{schema.OpenAI, `{"$ref":"#/$defs/node"}`,
			`{"type":"object","properties":{"next":{"type":"object","description":"(Recursive: it has the same form as the value that holds it.)","properties":{}}}}`},
		{schema.OpenAI, `{"$ref":"https://schemas.invalid/x"}`, `{}`},
		{schema.OpenAI, `{"type":"array"}`, `{"type":"array","items":{}}`},
		{schema.OpenAI, `{"type":"integer","maximum":9007199254740993}`, `{"type":"integer","maximum":9007199254740993}`},
		{schema.OpenAI, `{"anyOf":[{"enum":["a"]},{"type":"null"}]}`, `{"type":["string","null"],"enum":["a",null]}`},
		{schema.OpenAI, `{"items":[{"type":"string"},{"type":"integer"}]}`, `{"type":"array","items":{"anyOf":[{"type":"string"},{"type":"integer"}]}}`},
		{schema.Anthropic, `{"title":"T","anyOf":[{"type":"string"},{"type":"null"}]}`, `{"title":"T","nullable":true,"type":"string"}`},
		{schema.Anthropic, `{"oneOf":[{"const":"a"},{"const":"b"}]}`, `{"type":"string","enum":["a","b"]}`},
		{schema.Anthropic, `{"type":"object","patternProperties":{"^x":{}},"additionalProperties":false}`, `{"type":"object","properties":{}}`},
		{schema.Anthropic, `{"properties":{"a":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`,
			`{"type":"object","properties":{"a":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}`},
		{schema.Gemini, `{"type":["string","null"],"format":"uri"}`, `{"type":"string","nullable":true,"description":"Format: uri."}`},
		{schema.Gemini, `{"type":"integer","enum":[1,2]}`, `{"type":"integer","description":"One of [1,2]."}`},
		{schema.Gemini, `{"type":["string","integer"],"description":"d"}`, `{"anyOf":[{"type":"string","description":"d"},{"type":"integer","description":"d"}]}`},
	} {
		got := repair(t, c.dialect, `{"type":"object","properties":{"x":`+c.in+`},`+definitions+`}`).JSON
		if want := `{"type":"object","properties":{"x":` + c.want + `}}`; string(got) != want {
			t.Errorf("%s: %s\n got %s\nwant %s", c.dialect, c.in, got, want)
		}
	}
}

func TestRootCombinatorsKeepTheirSiblings(t *testing.T) {
	got := repair(t, schema.Anthropic, `{"type":"object","properties":{"own":{"type":"string"}},"required":["own"],
		"allOf":[{"properties":{"both":{"type":"integer"}},"required":["both"]}],
		"oneOf":[{"properties":{"kind":{"const":"a"},"a":{}},"required":["kind","a"]},{"properties":{"kind":{"const":"b"},"b":{}},"required":["kind","b"]}]}`).JSON
	const want = `{"type":"object","properties":{"own":{"type":"string"},"both":{"type":"integer"},"kind":{"type":"string","enum":["a","b"]},"a":{},"b":{}},` +
		`"description":"Give one of these sets of arguments: (kind, a) or (kind, b).","required":["own","both","kind"]}`
	if string(got) != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestRenamedArgumentsGetTheirNamesBack(t *testing.T) {
	repaired := repair(t, schema.Anthropic, `{"type":"object","properties":{"$top":{},"_top":{}},"required":["$top"]}`)
	if want := `{"type":"object","properties":{"_top_0":{},"_top":{}},"required":["_top_0"]}`; string(repaired.JSON) != want {
		t.Errorf("got %s, want %s", repaired.JSON, want)
	}
	if got := repaired.Restore([]byte(`{"_top_0":1,"_top":2}`)); string(got) != `{"$top":1,"_top":2}` {
		t.Errorf("restored %s", got)
	}
}

func TestReferencesThatMultiplyAreInlinedLessDeeply(t *testing.T) {
	definitions := []string{`"d40":{"type":"string"}`}
	for i := range 40 {
		definitions = append(definitions, fmt.Sprintf(`"d%d":{"type":"object","properties":{"l":{"$ref":"#/$defs/d%d"},"r":{"$ref":"#/$defs/d%[2]d"}}}`, i, i+1))
	}
	got := repair(t, schema.Gemini, `{"type":"object","properties":{"top":{"$ref":"#/$defs/d0"}},"$defs":{`+strings.Join(definitions, ",")+`}}`).JSON
	if n := strings.Count(string(got), `"l":`); n != 15 {
		t.Errorf("got %d inlined definitions, want the 15 of four levels", n)
	}
}

func TestWithheld(t *testing.T) {
	huge := `{"type":"object","properties":{"x":{"type":"string","description":"` + strings.Repeat("x", 200<<10) + `"}}}`
	for name, raw := range map[string]string{"tool": huge, "9lives": `{"type":"object"}`, strings.Repeat("n", 65): `{"type":"object"}`} {
		if _, err := schema.Repair(schema.Gemini, name, []byte(raw)); err == nil {
			t.Errorf("%s is not withheld", name)
		}
	}
}

func TestInvalidJSONIsAnError(t *testing.T) {
	for _, raw := range []string{`{"type":`, `{"type":"object"`, `[1,]`, strings.Repeat("[", 1<<20)} {
		_, err := schema.Repair(schema.OpenAI, "tool", []byte(raw))
		if err == nil || !strings.Contains(err.Error(), "not valid JSON") {
			t.Errorf("%.20s: got %.200v", raw, err)
		}
	}
}

func TestRepeatedPropertyIsWrittenOnce(t *testing.T) {
	got := repair(t, schema.OpenAI, `{"properties":{"a":{"type":"string"},"a":{"type":"integer"}}}`).JSON
	if want := `{"type":"object","properties":{"a":{"type":"string"}}}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func randomSchema(r *rand.Rand, depth int) any {
	pick := func(values ...any) any { return values[r.IntN(len(values))] }
	if depth == 0 || r.IntN(8) == 0 {
		return pick(true, false, map[string]any{}, map[string]any{"type": "null"})
	}
	s, child := map[string]any{}, func() any { return randomSchema(r, depth-1) }
	for range r.IntN(5) {
		switch key := pick("type", "type", "properties", "properties", "items", "anyOf", "oneOf", "allOf", "$ref", "enum", "const", "required", "format", "additionalProperties").(string); key {
		case "type":
			s[key] = pick("string", "integer", "array", "object", []string{"array", "null"}, []string{"object", "string", "array"})
		case "properties":
			s[key] = map[string]any{"a": child(), pick("b", "a b", "", "1").(string): child()}
		case "items":
			s[key] = pick(child(), []any{child(), child()})
		case "additionalProperties":
			s[key] = child()
		case "anyOf", "oneOf", "allOf":
			s[key] = []any{child(), child()}
		case "$ref":
			s[key] = pick("#", "#/properties/a", "#/anyOf/1", "#/nothing", "other.json")
		case "required":
			s[key] = []any{"a", pick("a", "b", "a b", "c")}
		default:
			s[key] = pick([]any{"x", ""}, []any{1, "x", nil}, []any{}, "uri", nil)
		}
	}
	return s
}

func TestAnySchemaPassesAfterRepair(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		raw, err := json.Marshal(randomSchema(r, 4))
		if err != nil {
			t.Fatal(err)
		}
		for _, d := range dialects {
			repair(t, d, string(raw))
		}
	}
}

// The rules must be able to fail, or passing them would mean nothing.
func TestRulesRefuseUnrepairedSchemas(t *testing.T) {
	for api, raws := range map[modeltest.API][]string{
		modeltest.OpenAI:    {`{"type":"object"}`, `{"type":"object","properties":{"x":{"type":"array"}}}`, `{"type":"object","properties":{},"anyOf":[{}]}`},
		modeltest.Anthropic: {`{"type":"object","oneOf":[{}]}`, `{"type":"object","properties":{"a b":{}}}`, `{"type":"object","properties":{"x":{"items":[{}]}}}`},
		modeltest.LlamaCpp:  {`{"type":"object","properties":{"x":{"pattern":"a"}}}`, `{"type":"object","properties":{"x":{"pattern":"^\\d$"}}}`, `{"type":"object","properties":{"x":{"maxLength":2000}}}`},
		modeltest.Gemini:    {`{"type":"object","properties":{"x":true}}`, `{"type":"object","properties":{"x":{"type":["string","null"]}}}`},
	} {
		for _, raw := range raws {
			if modeltest.CheckTool(api, "tool", []byte(raw)) == nil {
				t.Errorf("%s accepts %s", api, raw)
			}
		}
	}
}
