package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// HTTP headers of the protocol, in canonical form.
const (
	HeaderVersion = "Mcp-Protocol-Version"
	HeaderSession = "Mcp-Session-Id"
	HeaderMethod  = "Mcp-Method"
	HeaderName    = "Mcp-Name"
	headerParam   = "Mcp-Param-"
)

// HeaderAcknowledge is our own. It asks a gateway to begin its response as soon
// as the request has its place in line, so that a relay can keep a client's order.
const HeaderAcknowledge = "Talaria-Acknowledge"

// A ParamHeader is an argument that x-mcp-header mirrors into an HTTP header.
type ParamHeader struct {
	Name string
	Path []string
}

// ParamHeaders finds the x-mcp-header annotations of an input schema, and fails
// if one breaks the specification's rules.
func ParamHeaders(schema json.RawMessage) ([]ParamHeader, error) {
	var found []ParamHeader
	if !bytes.Contains(schema, []byte("x-mcp-header")) {
		return nil, nil
	}
	var visit func(schema Object, path []string, reachable bool) error
	visit = func(schema Object, path []string, reachable bool) error {
		if schema.index("x-mcp-header") >= 0 {
			header := ParamHeader{schema.Text("x-mcp-header"), path}
			if problem := header.problem(schema, reachable, found); problem != "" {
				return fmt.Errorf("x-mcp-header %q %s", header.Name, problem)
			}
			found = append(found, header)
		}
		for _, keyword := range schema {
			for _, child := range Subschemas(keyword) {
				childPath := append(slices.Clip(path), child.Name)
				if err := visit(Fields(child.Value), childPath, reachable && keyword.Name == "properties"); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if err := visit(Fields(schema), nil, true); err != nil {
		return nil, err
	}
	return found, nil
}

func (h ParamHeader) problem(schema Object, reachable bool, earlier []ParamHeader) string {
	notToken := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	types, ok := Elements(schema.Get("type"))
	if !ok {
		types = []json.RawMessage{schema.Get("type")}
	}
	switch {
	case h.Name == "" || strings.ContainsFunc(h.Name, notToken):
		return "is not a valid header name"
	case !reachable || len(h.Path) == 0:
		return "is not on a property that is reached through properties alone"
	case slices.ContainsFunc(earlier, func(e ParamHeader) bool { return strings.EqualFold(e.Name, h.Name) }):
		return "is used twice"
	case slices.ContainsFunc(types, func(t json.RawMessage) bool {
		return !slices.Contains([]string{`"string"`, `"integer"`, `"boolean"`, `"null"`}, string(t))
	}):
		return "is on a property that is not a string, integer or boolean"
	}
	return ""
}

// A mirroredHeader is a header and the value of the body that it must repeat, if any.
type mirroredHeader struct {
	header string
	value  json.RawMessage
}

func mirroredHeaders(method string, params Object, annotated []ParamHeader) []mirroredHeader {
	var all []mirroredHeader
	switch method {
	case CallTool, GetPrompt:
		all = append(all, mirroredHeader{HeaderName, params.Get("name")})
	case Read:
		all = append(all, mirroredHeader{HeaderName, params.Get("uri")})
	case GetTask, UpdateTask, CancelTask:
		all = append(all, mirroredHeader{HeaderName, params.Get("taskId")})
	}
	for _, h := range annotated {
		value := params.Get("arguments")
		for _, step := range h.Path {
			value = Fields(value).Get(step)
		}
		if value != nil && (value[0] == '{' || value[0] == '[') {
			value = nil
		}
		all = append(all, mirroredHeader{headerParam + h.Name, value})
	}
	return all
}

// text is the value as a header spells it: 42.0 is the integer 42.
func (m mirroredHeader) text() string {
	if text, ok := Text(m.value); ok {
		return text
	}
	return plainNumber(string(m.value))
}

func plainNumber(text string) string {
	if number, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, ".eE") {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return text
}

// SetHeaders sets the headers that mirror a stateless request's body.
func SetHeaders(h http.Header, method string, params Object, annotated []ParamHeader) {
	h.Set(HeaderVersion, VersionStateless)
	h.Set(HeaderMethod, method)
	for _, m := range mirroredHeaders(method, params, annotated) {
		if m.value != nil {
			h.Set(m.header, encodeHeader(m.text()))
		}
	}
}

// CheckHeaders checks that a stateless request's headers say what its body says.
func CheckHeaders(h http.Header, method string, params Object, annotated []ParamHeader) *Error {
	if sent := h.Values(HeaderMethod); len(sent) != 1 || sent[0] != method {
		return Errorf(CodeHeaderMismatch, "the %s header must be the request's method", HeaderMethod)
	}
	for _, m := range mirroredHeaders(method, params, annotated) {
		sent := h.Values(m.header)
		if m.value == nil && len(sent) == 0 {
			continue
		}
		if len(sent) == 0 {
			return Errorf(CodeHeaderMismatch, "the %s header is missing", m.header)
		}
		text, ok := decodeHeader(sent[0])
		if m.value != nil && m.value[0] != '"' {
			text = plainNumber(text)
		}
		if !ok || len(sent) > 1 || m.value == nil || text != m.text() {
			return Errorf(CodeHeaderMismatch, "the %s header does not match the request's body", m.header)
		}
	}
	return nil
}

const base64Open, base64Close = "=?base64?", "?="

func cutBase64(value string) (string, bool) {
	if rest, ok := strings.CutPrefix(value, base64Open); ok {
		return strings.CutSuffix(rest, base64Close)
	}
	return "", false
}

func isPlainASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func encodeHeader(text string) string {
	if _, looksEncoded := cutBase64(text); !looksEncoded && isPlainASCII(text) && text == strings.TrimSpace(text) {
		return text
	}
	return base64Open + base64.StdEncoding.EncodeToString([]byte(text)) + base64Close
}

func decodeHeader(value string) (string, bool) {
	encoded, ok := cutBase64(value)
	if !ok {
		return value, isPlainASCII(strings.ReplaceAll(value, "\t", " "))
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	return string(decoded), err == nil
}

// Header is [http.Header.Get] for a name that is canonical already, which spares checking that on every call.
func Header(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
