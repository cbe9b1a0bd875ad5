package yamledit

import (
	"strings"
	"testing"
)

type change func(*Doc) error

func keys(path string) []string { return strings.Split(path, ".") }

func set(path string, v Value) change { return func(d *Doc) error { return d.Set(keys(path), v) } }

func del(path string) change { return func(d *Doc) error { return d.Delete(keys(path)) } }

func add(path string, items ...string) change {
	return func(d *Doc) error { return d.Append(keys(path), items...) }
}

func remove(path, items string) change {
	return func(d *Doc) error {
		return d.Remove(keys(path), func(item Value) bool { return strings.Contains(items, Text(item)) })
	}
}

func parse(t *testing.T, text string) *Doc {
	t.Helper()
	d, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestEditsLookLikeTheirSurroundings(t *testing.T) {
	for _, test := range []struct {
		name, before string
		change       change
		after        string
	}{
		{"empty file", "", set("a.b", []string{"x"}), "a:\n  b:\n    - x\n"},
		{"only a comment", "# hi", set("a", 1), "# hi\na: 1"},
		{"only markers", "# hi\n---\n...\n", set("a", 1), "# hi\n---\na: 1\n...\n"},
		{"only a start marker", "---\n", set("a", 1), "---\na: 1\n"},
		{"empty braces", "a: {}  # none\n", set("a.b", 1), "a:  # none\n  b: 1\n"},
		{"a file of empty braces", "{}\n", set("a.b", 1), "a:\n  b: 1\n"},
		{"a second, empty document", "a: 1\n---\n", set("b", 2), "a: 1\nb: 2\n---\n"},
		{"aligned comment", "a:   true   # why\n", set("a", false), "a:   false   # why\n"},
		{"quotes", "a: 'x'\n", set("a", "it's"), "a: 'it''s'\n"},
		{"indentation", "a:\n    l:\n    - x\n", set("b.l", []string{"z"}), "a:\n    l:\n    - x\nb:\n    l:\n    - z\n"},
		{"below the last entry's comments", "a:\n  b: 1\n  # c: 2\n\n# next\n", set("d", 1), "a:\n  b: 1\n  # c: 2\nd: 1\n\n# next\n"},
		{"no final newline", "a: 1\r\nb: 2", del("b"), "a: 1"},
		{"CR alone", "a:\r  - x\r", add("a", "z"), "a:\r  - x\r  - z\r"},
		{"Latin-1 comment", "a: [x] # caf\xe9\n", add("a", "z"), "a: [x, z] # caf\xe9\n"},
		{"block scalar at the very end", "a: |\n  text", set("b", 1), "b: 1\na: |\n  text"},
		{"tag", "a: !!seq [x]\nb: !env HOME\n", set("c", 1), "a: !!seq [x]\nb: !env HOME\nc: 1\n"},
		{"string to list", "a: x # one\n", add("a", "z"), "a: # one\n  - x\n  - z\n"},
		{"flow, first", "a: [p, q, r]\n", remove("a", "p"), "a: [q, r]\n"},
		{"flow, last", "a: [ p, q, r ]\n", remove("a", "qr"), "a: [ p ]\n"},
		{"flow on lines", "a: [\n  p, # 1\n  q # 2\n ]\n", add("a", "r"), "a: [\n  p, # 1\n  q, # 2\n  r\n ]\n"},
		{"flow on lines, last", "a: [\n  p, # 1\n  q # 2\n ]\n", remove("a", "q"), "a: [\n  p # 1\n ]\n"},
		{"flow with a null", "a: {b: , c}\n", set("a.c", 1), "a: {b: , c: 1}\n"},
		{"null items", "a:\n  -\n  - x\n  -\n", add("a", "z"), "a:\n  -\n  - x\n  -\n  - z\n"},
		{"last item keeps comments", "a: # why\n  # and\n  - x\n", remove("a", "x"), "a: [] # why\n  # and\n"},
		{"JSON", `{"a": {"b": "x"}}`, set("a.t", Map{{"l", []string{"z"}}}), `{"a": {"b": "x", "t": {"l": ["z"]}}}`},
		{"replacing keeps what stays", "a:\n  b: ${B} # mine\n  c: 1\n  e: no\n", set("a", Map{{"b", "${B}"}, {"e", Literal("no")}, {"d", 2}}), "a:\n  b: ${B} # mine\n  e: no\n  d: 2\n"},
		{"beside a merge key", "a: &a {x: 1}\nb:\n  <<: *a\n", set("b.x", 2), "a: &a {x: 1}\nb:\n  <<: *a\n  x: 2\n"},
		{"under an anchor that is overridden", "a: &a {x: 1}\nb: {<<: *a, x: 2}\n", set("a.x", 3), "a: &a {x: 3}\nb: {<<: *a, x: 2}\n"},
		{
			"YAML 1.1", "a: [x]\n", add("a", "on", "No", "y", "007", "1_000", "1:30", ".inf", "2026-01-01", "*x", "=", "<<", "~", "${V}", "get_*"),
			`a: [x, "on", "No", "y", "007", "1_000", "1:30", ".inf", "2026-01-01", "*x", "=", "<<", "~", "${V}", get_*]` + "\n",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			d := parse(t, test.before)
			if err := test.change(d); err != nil || d.String() != test.after {
				t.Errorf("got %q (%v), want %q", d, err, test.after)
			}
		})
	}
}

func TestRefusalsLeaveTheTextAlone(t *testing.T) {
	const shared = "a: &base\n  l: &list [x]\nb: *base\nc:\n  <<: *base\n  k: 1\n"
	for _, test := range []struct {
		text   string
		change change
		want   string
	}{
		{shared, set("a.k", 2), "&base (line 1) this would also change b.k"},
		{shared, set("b.k", 2), "&base (line 1) this would also change a.k"},
		{shared, add("c.l", "z"), "&list (line 2) this would also change a.l, b.l"},
		{shared, del("a"), "&base (line 1) this would also change b, c"},
		{shared, del("c.l"), "c.l comes from the anchor &base"},
		{"a: 1\na: 2\n", set("a", 3), "a is there twice (lines 1 and 2)"},
		{"a: [x]\n", set("a.b", 3), "a (line 1) is not a mapping"},
		{"a: {b: 1}\n", add("a", "x"), "a (line 1) is not a list"},
		{"a: 1\n", set("b", "\xff"), "can't be edited safely"},
		{"a: 1\n", set("b", struct{}{}), "can't be written as YAML"},
	} {
		d := parse(t, test.text)
		if err := test.change(d); err == nil || !strings.Contains(err.Error(), test.want) || d.String() != test.text {
			t.Errorf("got %v and %q, want an error with %q", err, d, test.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"- a\n", "a: 1\n---\nb: 2\n", "a: [", "a: &a [*a]\n"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) succeeded", text)
		}
	}
}

// FuzzEdit checks that no text makes an edit panic, or half succeed.
func FuzzEdit(f *testing.F) {
	f.Add("a:\n  b: [x, {p: q}] # c\n  c: |\n    t\n")
	f.Add("a: &k\n  b:\n  - x\n  -\nd: {<<: *k, ? e}\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, c := range []change{set("a.b", []string{"z"}), set("a.n", 1), del("a.b"), add("a.b", "z"), remove("a.b", "x")} {
			d, err := Parse(text)
			if err != nil {
				return
			}
			if err := c(d); err != nil && d.String() != text {
				t.Errorf("a failed edit changed the text to %q", d)
			}
		}
	})
}

func TestInvalidUTF8IsKeptOrTheEditIsRefused(t *testing.T) {
	const text = "a: &x caf\xe9\nb: *x\nc: th\xe9\nd: [\xe9]\n"
	d, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	for name, err := range map[string]error{
		"copy an alias":             d.Unshare([]string{"b"}),
		"turn a scalar into a list": d.Append([]string{"c"}, "z"),
	} {
		if err == nil || !strings.Contains(err.Error(), "not valid UTF-8") {
			t.Errorf("%s: %v, want an error about UTF-8", name, err)
		}
	}
	if err := d.Append([]string{"d"}, "z"); err != nil {
		t.Fatal(err)
	}
	if want := strings.Replace(text, "]", ", z]", 1); d.String() != want {
		t.Errorf("got %q, want %q", d.String(), want)
	}
}
