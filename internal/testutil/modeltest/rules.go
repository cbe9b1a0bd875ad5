package modeltest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	toolName          = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	geminiToolName    = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_.-]{0,63}$`)
	geminiArgument    = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]{0,63}$`)
	unknownEscape     = regexp.MustCompile(`(^|[^\\])\\[dDwWsSb/-]`)
	anthropicArgument = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
)

// isOneOf reports whether word is in the space-separated list words.
func isOneOf(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

func isToolName(api API, name string) bool {
	if api == Gemini {
		return geminiToolName.MatchString(name)
	}
	return toolName.MatchString(name)
}

func (r *Request) addTool(api API, name string, schema json.RawMessage) error {
	if slices.Contains(r.Tools, name) {
		return fmt.Errorf("two tools are named %s", name)
	}
	r.Tools = append(r.Tools, name)
	return CheckTool(api, name, schema)
}

func (r *Request) addImage(mediaType, data string) error {
	r.Images = append(r.Images, data)
	decoded, err := base64.StdEncoding.DecodeString(data)
	if err != nil || len(data) > 5<<20 || !isOneOf(mediaType, "image/png image/jpeg image/gif image/webp") || http.DetectContentType(decoded) != mediaType {
		return errors.New("an image must be a PNG, JPEG, GIF or WebP of its stated type, in at most 5 MiB of base64")
	}
	return nil
}

func (r *Request) addImageURL(url string) error {
	mediaType, data, _ := strings.Cut(strings.TrimPrefix(url, "data:"), ";base64,")
	return r.addImage(mediaType, data)
}

// CheckTool returns the reason why an API would refuse a request that offers this tool, or
// nil.
func CheckTool(api API, name string, raw json.RawMessage) error {
	if !isToolName(api, name) {
		return fmt.Errorf("the tool name %q is invalid", name)
	}
	if raw == nil && api != Anthropic {
		return nil
	}
	var root object
	if err := json.Unmarshal(raw, &root); err != nil || root["type"] != "object" {
		return fmt.Errorf("%s: the schema's type must be object", name)
	}
	for key := range root {
		if isOneOf(key, "oneOf anyOf allOf") || api != Anthropic && isOneOf(key, "enum not") {
			return fmt.Errorf("%s: the schema must not have %s at its top", name, key)
		}
	}
	properties, _ := root["properties"].(object)
	if api != Anthropic && properties == nil || api == Gemini && len(properties) == 0 {
		return fmt.Errorf("%s: the schema lacks properties", name)
	}
	for key := range properties {
		if api == Anthropic && !anthropicArgument.MatchString(key) || api == Gemini && !geminiArgument.MatchString(key) {
			return fmt.Errorf("%s: the argument name %q is invalid", name, key)
		}
	}
	return checkSchema(api, name, root)
}

// checkSchema checks a schema and all its subschemas. path names it in errors.
func checkSchema(api API, path string, value any) error {
	schema, ok := value.(object)
	if _, isBool := value.(bool); isBool && api != Gemini {
		return nil
	} else if !ok {
		return fmt.Errorf("%s is not a schema", path)
	}
	for key, value := range schema {
		if !isValid(api, key, value) {
			return fmt.Errorf("%s: %s is not allowed, or not with that value", path, key)
		}
		children := object{}
		switch members, _ := value.(object); {
		case isOneOf(key, "properties patternProperties $defs definitions"):
			children = members
		case isOneOf(key, "items additionalProperties not"):
			children[""] = value
		case isOneOf(key, "anyOf oneOf allOf prefixItems"):
			for i, child := range value.([]any) {
				children[fmt.Sprint(i)] = child
			}
		}
		for name, child := range children {
			if err := checkSchema(api, path+"/"+key+"/"+name, child); err != nil {
				return err
			}
		}
	}
	types, _ := schema["type"].([]any)
	if api != Anthropic && (schema["type"] == "array" || slices.Contains(types, "array")) && schema["items"] == nil {
		return fmt.Errorf("%s: an array needs items", path)
	}
	switch api {
	case Gemini:
		return checkGemini(path, schema)
	case LlamaCpp:
		return checkGrammar(schema)
	}
	return nil
}

// maxRepetitions is the number of repetitions at which llama.cpp's grammar parser gives up.
const maxRepetitions = 2000

// checkGrammar refuses what llama.cpp can't turn into the grammar that constrains the model's output.
func checkGrammar(schema object) error {
	if pattern, ok := schema["pattern"].(string); ok && (!strings.HasPrefix(pattern, "^") || !strings.HasSuffix(pattern, "$")) {
		return refusef("JSON schema conversion failed: Pattern must start with '^' and end with '$'")
	}
	if pattern, _ := schema["pattern"].(string); unknownEscape.MatchString(pattern) {
		return refusef("Failed to initialize samplers: failed to parse grammar")
	}
	for _, key := range []string{"minLength", "maxLength", "minItems", "maxItems"} {
		if n, _ := schema[key].(float64); n >= maxRepetitions {
			return refusef("Failed to initialize samplers: failed to parse grammar")
		}
	}
	return nil
}

const geminiKeywords = "type format title description nullable enum items properties required anyOf default example pattern " +
	"minimum maximum minItems maxItems minLength maxLength minProperties maxProperties propertyOrdering"

// isValid reports whether the API accepts a schema keyword with this value.
func isValid(api API, key string, value any) bool {
	list, isList := value.([]any)
	text, isText := value.(string)
	_, isNumber := value.(float64)
	_, isObject := value.(object)
	isType := func(v any) bool { return isOneOf(fmt.Sprint(v), "string number integer boolean array object null") }
	switch {
	case api == Gemini && !isOneOf(key, geminiKeywords), key == "$ref": // some compatible endpoints refuse references
		return false
	case key == "type":
		return isType(text) || api != Gemini && isList && !slices.ContainsFunc(list, func(v any) bool { return !isType(v) })
	case key == "required":
		seen := map[string]bool{}
		for _, item := range list {
			if name, ok := item.(string); ok {
				seen[name] = true
			}
		}
		return isList && len(seen) == len(list)
	case isOneOf(key, "anyOf oneOf allOf prefixItems enum"):
		return len(list) > 0
	case isOneOf(key, "properties patternProperties $defs definitions"):
		return isObject
	case isOneOf(key, "description title format pattern"):
		return isText
	case key == "examples":
		return isList
	case isOneOf(key, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems minLength maxLength"):
		return isNumber
	}
	return true
}

// checkGemini applies Gemini's additional rules to one schema, without its subschemas.
func checkGemini(path string, schema object) error {
	properties, _ := schema["properties"].(object)
	required, _ := schema["required"].([]any)
	values, _ := schema["enum"].([]any)
	var problem string
	switch kind := schema["type"]; {
	case schema["anyOf"] != nil && len(schema) > 1:
		problem = "anyOf must stand alone"
	case schema["anyOf"] == nil && (kind == nil || kind == "null"):
		problem = "it needs a type"
	case kind != "object" && (properties != nil || required != nil), kind != "array" && schema["items"] != nil:
		problem = "properties, required and items are only for their own types"
	case slices.ContainsFunc(required, func(name any) bool { return properties[fmt.Sprint(name)] == nil }):
		problem = "it requires a property that is not defined"
	case slices.ContainsFunc(values, func(v any) bool { text, _ := v.(string); return text == "" || kind != "string" }):
		problem = "enum is only for strings that are not empty"
	case kind == "string" && schema["format"] != nil && !isOneOf(fmt.Sprint(schema["format"]), "enum date-time"):
		problem = "a string's format must be enum or date-time"
	default:
		return nil
	}
	return fmt.Errorf("%s: %s", path, problem)
}
