package console

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/registry"
)

func toolWith(schema string) *tool {
	item := registry.ParseItems(registry.Tool, []json.RawMessage{[]byte(`{"name":"t","inputSchema":` + schema + `}`)})[0]
	return &tool{Entry: &registry.Entry{Item: item}}
}

func TestEmptyControlsGroupsAndChosenTypes(t *testing.T) {
	shown := toolWith(`{"type":"object","required":["mode","note"],"properties":{
		"mode":{"type":"string","default":"fast"},
		"note":{"type":["string","null"]},
		"id":{"type":["integer","string"]},
		"level":{"anyOf":[{"enum":[1,"1"]},{"type":"null"}]},
		"to":{"type":"object","required":["zip","land"],"properties":{"zip":{"type":"string"},"land":{"default":"US"},"floor":{"type":"number"}}}}}`)
	for query, want := range map[string]string{
		"":                                     `{"mode":"fast","note":null}`,
		"argument-0=slow&argument-2=7":         `{"mode":"slow","note":null,"id":"7"}`,
		"argument-2=7&argument-2-type=integer": `{"mode":"fast","note":null,"id":7}`,
		"argument-2=x&argument-2-type=integer": `id takes a value of type integer, not "x"`,
		"argument-3=0":                         `{"mode":"fast","note":null,"level":1}`,
		"argument-3=1":                         `{"mode":"fast","note":null,"level":"1"}`,
		"argument-3=2":                         `{"mode":"fast","note":null,"level":null}`,
		"argument-4-0=10023&argument-4-2=.5":   `{"mode":"fast","note":null,"to":{"zip":"10023","land":"US","floor":0.5}}`,
		"argument-4-2=1":                       "in to: zip is required",
	} {
		typed, err := url.ParseQuery(query)
		if err != nil {
			t.Fatal(err)
		}
		inputs, _ := inputsOf(shown, typed)
		got, err := argumentsOf(inputs)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%q gave %s, want %s", query, got, want)
		}
	}
}

func TestAFormOfARecursiveSchemaIsLimited(t *testing.T) {
	for width, want := range map[int]struct{ controls, omitted int }{
		1: {1 + maxGroupLevels, 0}, 60: {180, 0}, maxInputs + 5: {maxInputs, 5},
	} {
		var properties []string
		for i := range width {
			properties = append(properties, fmt.Sprintf(`"p%d":{"$ref":"#"}`, i))
		}
		inputs, omitted := inputsOf(toolWith(`{"type":"object","properties":{`+strings.Join(properties, ",")+`}}`), nil)
		for i := 0; i < len(inputs); i++ {
			inputs = append(inputs, inputs[i].Inputs...)
		}
		if len(inputs) != want.controls || omitted != want.omitted {
			t.Errorf("%d properties: got %d controls and %d omitted, want %+v", width, len(inputs), omitted, want)
		}
	}
}
