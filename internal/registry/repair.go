package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxRepairNotes bounds what is said about one definition.
const maxRepairNotes = 8

func (it *Item) noteRepair(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(it.Repairs) < maxRepairNotes && !slices.Contains(it.Repairs, text) {
		it.Repairs = append(it.Repairs, text)
	}
}

// repair mends what would make a strict client refuse the whole list.
func (it *Item) repair(kind Kind) {
	it.fields = it.dropMistyped(it.fields, map[string]string{
		"title": `"`, "description": `"`, "mimeType": `"`, "size": "0123456789", "icons": "[", "arguments": "[",
		"annotations": "{", "execution": "{", "outputSchema": "{", "_meta": "{",
	})
	if annotations := it.fields.Object("annotations"); annotations != nil {
		it.replaceIfShorter("annotations", annotations, it.dropMistyped(annotations, map[string]string{
			"title": `"`, "readOnlyHint": "tf", "destructiveHint": "tf", "idempotentHint": "tf", "openWorldHint": "tf",
		}))
	}
	switch kind {
	case Tool:
		it.repairTool()
	case Prompt:
		it.repairPromptArguments()
	case Resource, Template:
		if _, ok := wire.Text(it.fields.Get("name")); !ok {
			it.fields = it.fields.WithText("name", it.Name)
		}
	}
}

func (it *Item) replaceIfShorter(name string, before, after wire.Object) {
	if len(after) != len(before) {
		it.fields = it.fields.With(name, after.JSON())
	}
}

// dropMistyped drops the optional members whose value starts with none of the
// bytes given for their name. Null for "absent" is too common to mention.
func (it *Item) dropMistyped(fields wire.Object, starts map[string]string) wire.Object {
	for _, m := range fields {
		if allowed, known := starts[m.Name]; known && !slices.Contains([]byte(allowed), m.Value[0]) {
			if fields = fields.Without(m.Name); string(m.Value) != "null" {
				it.noteRepair("dropped %s, which has the wrong type", m.Name)
			}
		}
	}
	return fields
}

func (it *Item) repairPromptArguments() {
	arguments, _ := wire.Elements(it.fields.Get("arguments"))
	changed := false
	for i, raw := range arguments {
		fields := wire.Fields(raw)
		if fields.Text("name") == "" {
			it.Withheld = "one of its arguments has no name"
			return
		}
		if kept := it.dropMistyped(fields, map[string]string{"title": `"`, "description": `"`, "required": "tf"}); len(kept) != len(fields) {
			arguments[i], changed = kept.JSON(), true
		}
	}
	if changed {
		it.fields = it.fields.With("arguments", wire.Array(arguments...))
	}
}

func (it *Item) repairTool() {
	input, err := it.repairInput(it.fields.Get("inputSchema"))
	if err != nil {
		it.Withheld = "its input schema is malformed: " + err.Error()
		return
	}
	it.fields = it.fields.With("inputSchema", input)
	it.Headers, it.HeaderError = wire.ParamHeaders(input)

	// Talaria waits for the task on behalf of a client that starts none.
	if execution := it.fields.Object("execution"); execution.Text("taskSupport") == "required" {
		it.NeedsTask = true
		it.fields = it.fields.With("execution", execution.WithText("taskSupport", "optional").JSON())
	}

	output := it.fields.Get("outputSchema")
	if output != nil {
		if output, err = it.repairSchema(output); err != nil {
			it.noteRepair("dropped the output schema: %v", err)
			it.fields = it.fields.Without("outputSchema")
		} else {
			it.fields = it.fields.With("outputSchema", output)
		}
	}
	it.deriveHandshakeForm(input, output)
}

// deriveHandshakeForm restates schemas that 2026-07-28 allows and clients of
// the handshake era refuse.
func (it *Item) deriveHandshakeForm(input, output json.RawMessage) {
	fields, differs := it.fields, false
	if schema := wire.Fields(output); output != nil && schema.Text("type") != "object" {
		it.WrapsOutput, differs = true, true
		fields = fields.With("outputSchema", wrapSchema(output))
	} else if spelt, ok := spellOutBooleans(output); ok {
		fields, differs = fields.With("outputSchema", spelt), true
	}
	if spelt, ok := spellOutBooleans(input); ok {
		fields, differs = fields.With("inputSchema", spelt), true
	}
	if differs {
		it.handshakeFields = fields
	}
}

// wrapSchema describes {"result": value}. Definitions stay at the root, where references point.
func wrapSchema(raw json.RawMessage) json.RawMessage {
	schema, rootKeys := wire.Fields(raw), []string{"$schema", "$id", "$defs", "definitions"}
	count := func(text string) int { return bytes.Count(raw, []byte(text)) }
	if count(`"#"`)+count(`"#/`) > count(`"#/$defs/`)+count(`"#/definitions/`) {
		schema = nil // any other reference would point into the wrapper, so the value goes undescribed
	}
	wrapper := wire.Object{}.WithText("type", "object").
		With("properties", wire.Object{}.With("result", schema.Without(rootKeys...).JSON()).JSON()).
		With("required", wire.Array(wire.Quote("result")))
	for _, key := range rootKeys {
		if value := schema.Get(key); value != nil {
			wrapper = wrapper.With(key, value)
		}
	}
	return wrapper.JSON()
}

// spellOutBooleans writes a root's properties that are true or false as objects.
func spellOutBooleans(raw json.RawMessage) (json.RawMessage, bool) {
	schema := wire.Fields(raw)
	properties, changed := schema.Object("properties"), false
	for i, property := range properties {
		switch string(property.Value) {
		case "true":
			properties[i].Value, changed = wire.Empty(), true
		case "false":
			properties[i].Value, changed = json.RawMessage(`{"not":{}}`), true
		}
	}
	if !changed {
		return nil, false
	}
	return schema.With("properties", properties.JSON()).JSON(), true
}
