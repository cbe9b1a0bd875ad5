package config

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// This file reads lists and mappings that were saved as text, as "hermes config set" does. The text
// is JSON or Python's notation, and YAML's flow style covers both.

var (
	// listStart matches text that can only be meant as a list: brackets that are empty, are not
	// closed, or hold a quote or a comma, and Python's tuples and sets.
	listStart = regexp.MustCompile(`^(?:\[\s*\]$|\[[^\]]+$|\[[^\]]*["',]|[({]\s*\\?["'])`)
	// bracketedWord matches a list of one name whose quotes a shell has removed. As a glob it could
	// match only a name of one character.
	bracketedWord = regexp.MustCompile(`^\[(?:[^!\[\]][^\[\]]*)?\w{3}[^\[\]]*\]$`)
	quotedText    = regexp.MustCompile(`(?s)^(?:".*"|'.*')$`)

	errNotAList = errors.New("looks like a list, but is not a valid list of names")
)

// ParseList returns the items of a list that is written as text, such as ["a", "b"] or ['a', 'b'].
// Any other text, including a glob such as [ab]*, is returned as the only item. It is an error if
// the text looks like a list but can't be parsed. The error completes a sentence that begins with
// the setting's name.
func ParseList(text string) ([]string, error) {
	flow, ok := listAsYAML(strings.TrimSpace(text))
	if !ok {
		return []string{text}, nil
	}
	f, ok := parseFlow(flow)
	if !ok || f.kind != list {
		return nil, errNotAList
	}
	items := []string{}
	for _, item := range f.children {
		if item.kind != scalar || !item.quoted && strings.ContainsAny(item.text, `"'\`) {
			return nil, errNotAList
		}
		// A list that was encoded twice has an item that is a list again.
		inner, err := ParseList(item.text)
		if err != nil {
			return nil, err
		}
		items = append(items, inner...)
	}
	return items, nil
}

// listAsYAML reports whether text is meant as a list, and returns it in YAML's flow style.
func listAsYAML(text string) (flow string, ok bool) {
	switch {
	case quotedText.MatchString(text):
		return "[" + text + "]", true
	case !listStart.MatchString(text):
		_, notAddress := netip.ParseAddr(strings.Trim(text, "[]")) // An IPv6 host is written in brackets.
		return text, bracketedWord.MatchString(text) && notAddress != nil
	case strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")"):
		return "[" + text[1:len(text)-1] + "]", true
	}
	return text, true
}

// FlowYAML returns a list or mapping that was saved as text in a form that the YAML parser accepts.
// The parser lacks two of JSON's escapes: \/ and surrogate pairs.
func FlowYAML(text string) string {
	value := jsontext.Value(text)
	if err := value.Format(jsontext.AllowDuplicateNames(true), jsontext.SpaceAfterColon(true)); err != nil {
		return strings.TrimSpace(text) // It is not JSON, but may be Python's notation.
	}
	return string(value)
}

// parseFlow parses text that holds one YAML value and nothing else.
func parseFlow(text string) (f field, ok bool) {
	root, err := parseYAML("", "value: "+FlowYAML(text))
	// JSON has no aliases, so its size is proportional to its text.
	if err != nil || len(root.children) != 1 || root.size > 256*(len(text)+1) {
		return field{}, false
	}
	return root.children[0], true
}

// looksLikeMapping reports whether f is text that begins like a mapping.
func (f field) looksLikeMapping() bool {
	return f.kind == scalar && strings.HasPrefix(strings.TrimSpace(f.text), "{")
}

const (
	// blockKeys are the keys whose values are mappings.
	blockKeys = "mcp_servers talaria agent platforms platform_toolsets model providers auxiliary timeouts mcp tool_search tool_budget " +
		"tools oauth sampling elicitation lifecycle breaker identity_header http oidc scopes groups limits activity traces messaging projects " +
		"home_channel extra overrides results " + openBlockKeys
	// openBlockKeys are the mappings whose values are passed on as they are, even if they are JSON.
	openBlockKeys = "env headers default_headers extra_headers extra_body authorization_params"
)

// decodeBlocks returns a copy of the mapping f in which the blocks that were saved as text are
// mappings. Text that can't be parsed stays, and is reported where the block is read. Lists of names
// are left to [sectionReader.names], because they may come from a variable.
func decodeBlocks(f field) field {
	holdsBlocks := inWordList(f.key, "mcp_servers platforms providers")
	f.children = slices.Clone(f.children)
	for i, child := range f.children {
		isBlock := child.looksLikeMapping() && (holdsBlocks || inWordList(child.key, blockKeys))
		isList := child.kind == scalar && listStart.MatchString(child.text) &&
			(f.key == "platform_toolsets" || inWordList(child.key, "client_cert custom_providers"))
		if isBlock || isList {
			child = child.decoded()
		}
		if child.kind == mapping && (holdsBlocks || !inWordList(child.key, openBlockKeys+" overrides")) {
			child = decodeBlocks(child)
		}
		f.children[i] = child
	}
	return f
}

// decoded returns the list or mapping that the text of f holds, or else f.
func (f field) decoded() field {
	parsed, ok := parseFlow(f.text)
	if ok && (parsed.kind == mapping || parsed.kind == list) {
		f.kind, f.text = parsed.kind, ""
		f.children = parsed.withLines(func(int) int { return f.line }).children
	}
	return f
}
