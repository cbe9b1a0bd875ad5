package yamledit

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// awkward are strings that need quotes, escapes, or care in counting columns.
var awkward = []string{
	"on", "No", "y", "007", "1e3", "1:30", "2026-01-01", "~", "null", "", "*x", "&a", "!b", "a: b", "a #b", "#", "- x", "[a]", "{a}", "a,b",
	"it's", `say "hi"`, `C:\dir\`, "${VAR}", "@scope/pkg", "é☃😀", " lead", "trail ", "two\nlines", "tab\t", "\x1b", "\u2028", "<<", "=", "%", "|", "?",
	"https://example.com/mcp?a=1", "http://localhost:8080/mcp", "delete_*",
}

// A line of a generated file knows the path of the value that it belongs to.
type line struct {
	text  string
	owner []string
}

// A generator makes a document, as plain Go values, and writes it in random styles.
// It shares no code with the editor.
type generator struct {
	*rand.Rand
	serial int
	lines  []line
	flows  [][]string // the paths of collections in flow style
}

func pick[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func (g *generator) word() string {
	g.serial++
	return pick(g, "get_", "tool-", "x") + strconv.Itoa(g.serial)
}

func (g *generator) text() string {
	if g.IntN(3) == 0 {
		return pick(g, awkward...)
	}
	return g.word()
}

func (g *generator) value(depth int) any {
	switch kind := g.IntN(8); {
	case kind < 3 && depth < 4:
		return g.mapping(depth, g.IntN(4))
	case kind < 5:
		list := []any{}
		for range g.IntN(5) {
			list = append(list, g.text())
		}
		return list
	}
	return pick[any](g, g.text(), g.text(), g.word()+" and "+g.word(), g.word()+"\n# no comment\n", "kept\n\n", nil, true, g.IntN(99))
}

func (g *generator) mapping(depth, size int) map[string]any {
	m := map[string]any{}
	for range size {
		m[pick(g, g.word(), g.word(), g.word(), g.text())] = g.value(depth + 1)
	}
	return m
}

func (g *generator) emit(owner []string, text string) { g.lines = append(g.lines, line{text, owner}) }

func (g *generator) comment() string { return pick(g, "", "", "", " # note", "   # é: [x], 'y") }

func (g *generator) scalar(v any) string {
	text, ok := v.(string)
	switch {
	case v == nil:
		return pick(g, "null", "~")
	case !ok:
		return fmt.Sprint(v)
	case strings.ContainsAny(text, "\n\t\x1b\u2028") || g.IntN(4) == 0:
		return strconv.Quote(text)
	case slices.Contains(awkward, text) || g.IntN(4) == 0:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return text
}

func (g *generator) flowParts(v any) (open string, parts []string, shut string) {
	if m, ok := v.(map[string]any); ok {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			parts = append(parts, g.scalar(key)+": "+g.flow(m[key]))
		}
		return "{", parts, "}"
	}
	for _, item := range v.([]any) {
		parts = append(parts, g.flow(item))
	}
	return "[", parts, "]"
}

func (g *generator) flow(v any) string {
	switch v.(type) {
	case map[string]any, []any:
		open, parts, shut := g.flowParts(v)
		pad := pick(g, "", "", " ")
		if len(parts) > 0 {
			shut = pick(g, "", "", ",") + pad + shut
		}
		return open + pad + strings.Join(parts, pick(g, ", ", ", ", ",", " , ")) + shut
	}
	return g.scalar(v)
}

func (g *generator) block(m map[string]any, path []string, indent string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		// After a block scalar these would be part of it.
		if last := len(g.lines) - 1; g.IntN(4) == 0 && (last < 0 || !slices.Contains(g.lines[last].owner, "|")) {
			g.emit(path, pick(g, "", indent+"# about it", "#left"))
		}
		g.entry(m[key], append(slices.Clip(path), key), indent, indent+g.scalar(key)+pick(g, ":", ":", ":", " :"))
	}
}

func (g *generator) entry(v any, path []string, indent, head string) {
	deeper := indent + pick(g, "  ", "  ", "    ", " ")
	if g.IntN(8) == 0 {
		head += " &" + g.word()
	}
	m, isMap := v.(map[string]any)
	list, isList := v.([]any)
	text, _ := v.(string)
	switch style := g.IntN(6); {
	case len(m) > 0 && style > 1:
		g.emit(path, head+g.comment())
		g.block(m, path, deeper)
	case len(list) > 0 && style > 2:
		g.emit(path, head+g.comment())
		dash := pick(g, indent, deeper) + pick(g, "- ", "- ", "-   ")
		for _, item := range list {
			g.emit(append(slices.Clip(path), item.(string)), dash+g.scalar(item)+g.comment())
		}
	case (isMap || isList) && style == 0:
		g.flows = append(g.flows, path)
		open, parts, shut := g.flowParts(v)
		g.emit(path, head+" "+open+g.comment())
		for i, part := range parts {
			if i < len(parts)-1 || g.IntN(2) == 0 {
				part += ","
			}
			g.emit(path, deeper+part+g.comment())
		}
		g.emit(path, deeper+shut)
	case isMap || isList:
		g.flows = append(g.flows, path)
		g.emit(path, head+" "+g.flow(v)+g.comment())
	case v == nil && style > 1:
		g.emit(path, head+g.comment())
	case strings.HasSuffix(text, "\n"):
		g.emit(path, head+" |+"+g.comment())
		for part := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
			g.emit(append(slices.Clip(path), "|"), strings.TrimRight(deeper+part, " "))
		}
	case strings.Contains(text, " and ") && style > 1:
		first, rest, _ := strings.Cut(text, " ")
		g.emit(path, head+pick(g, "", " >-"))
		g.emit(append(slices.Clip(path), "|"), deeper+first)
		g.emit(append(slices.Clip(path), "|"), deeper+rest)
	default:
		g.emit(path, head+pick(g, " ", " ", "   ")+g.scalar(v)+g.comment())
	}
}

func (g *generator) file(root map[string]any) string {
	for _, text := range pick(g, nil, nil, []string{"# top", "---"}, []string{"%YAML 1.1", "--- # here"}) {
		g.emit(nil, text)
	}
	g.block(root, nil, pick(g, "", "", "", "  "))
	for _, text := range pick(g, nil, nil, nil, []string{"# end"}, []string{"..."}) {
		if len(g.lines) > 0 {
			g.emit(nil, text)
		}
	}
	newline := pick(g, "\n", "\r\n")
	var b strings.Builder
	for _, l := range g.lines {
		b.WriteString(l.text + newline)
	}
	if len(g.lines) > 0 && !slices.Contains(g.lines[len(g.lines)-1].owner, "|") && g.IntN(4) == 0 {
		return strings.TrimSuffix(b.String(), newline)
	}
	return b.String()
}
