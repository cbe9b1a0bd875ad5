package search

import (
	"fmt"
	"strings"
	"testing"
)

func TestSchemasAsTypeScript(t *testing.T) {
	for schema, want := range map[string]string{
		``:                            "any",
		`true`:                        "any",
		`{"type":"object"}`:           "{}",
		`{"type":["integer","null"]}`: "number | null",
		`{"const":"a"}`:               `"a"`,
		`{"type":"array","items":{"enum":["a", 1]}}`:                                          `Array<"a" | 1>`,
		`{"anyOf":[{"type":"string"},{"type":"array"}]}`:                                      "string | any[]",
		`{"type":"object","additionalProperties":{"type":"boolean"}}`:                         "Record<string, boolean>",
		`{"properties":{"a-b":{"type":"object"},"c":{"type":"string"}},"required":["c"]}`:     `{c: string, "a-b"?: object}`,
		`{"$ref":"#/$defs/n","$defs":{"n":{"properties":{"next":{"$ref":"#/$defs/n"}}}}}`:     "{next?: any}",
		`{"properties":{"a":{"$ref":"https://example.com/a"},"b":{"$ref":"#/$defs/absent"}}}`: "{a?: any, b?: any}",
	} {
		if got := fittingType([]byte(schema), false); got != want {
			t.Errorf("%s: got %s, want %s", schema, got, want)
		}
	}
}

func TestADetailedTypeHasComments(t *testing.T) {
	const schema = `{"properties":{"glob":{"type":"string","description":"Such as\n**/*.go","default":"*"}}}`
	const want = "{\n  /** Such as **\\/*.go @default \"*\" */\n  glob?: string\n}"
	if got := fittingType([]byte(schema), true); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestALargeTypeIsShortened(t *testing.T) {
	members := func(count int, schema string) string {
		var list []string
		for i := range count {
			list = append(list, fmt.Sprintf(`"member%d":%s`, i, schema))
		}
		return `{"type":"object","properties":{` + strings.Join(list, ",") + `}}`
	}
	if got := fittingType([]byte(members(2, members(50, "{}"))), false); got != "{member0?: object, member1?: object}" {
		t.Errorf("a deep type: %s", got)
	}
	if got := fittingType([]byte(members(50, "{}")), false); !strings.HasSuffix(got, "any, ...}") || len(got) > maxHitTypeBytes+len(", ...}") {
		t.Errorf("a wide type: %s", got)
	}
	// Written out, these references would have 20^8 members.
	var definitions []string
	for i := range 8 {
		definitions = append(definitions, fmt.Sprintf(`"d%d":%s`, i, members(20, fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1))))
	}
	got := fittingType([]byte(`{"$ref":"#/$defs/d0","$defs":{`+strings.Join(definitions, ",")+`}}`), true)
	if !strings.Contains(got, "member19?: object") || len(got) > maxDeclarationTypeBytes {
		t.Errorf("repeated references give %d bytes: %.300s", len(got), got)
	}
}
