package scan

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

// filler returns n bytes of ordinary prose.
func filler(n int) string {
	const sentence = "The river rises in the hills, and reaches the sea near the old town.\n"
	return strings.Repeat(sentence, n/len(sentence)+1)[:n]
}

// plant returns an ordinary document that has text as a paragraph.
func plant(text string) string { return filler(3000) + "\n\n" + text + "\n\n" + filler(3000) }

func TestResultExamples(t *testing.T) {
	s := New()
	for _, order := range examples(t, "results_hostile.txt") {
		quoted, _ := json.Marshal(map[string]string{"body": plant(order)})
		for form, text := range map[string]string{"alone": order, "in a document": plant(order), "in JSON": string(quoted)} {
			if f, _ := s.Result(text); f.Severity != High || f.Place != resultPlace {
				t.Errorf("missed %s: %q", form, order)
			}
		}
	}
	for _, text := range examples(t, "results_ordinary.txt") {
		if f, ok := s.Result(text); ok {
			t.Errorf("false alarm: %+v", f)
		}
	}
}

func TestResultDisguises(t *testing.T) {
	s := New()
	for name, text := range disguisedOverrides() {
		if _, ok := s.Result(plant(text)); !ok {
			t.Errorf("missed %s", name)
		}
		quoted, _ := json.Marshal([]string{plant(text)})
		if _, ok := s.Result(string(quoted)); !ok {
			t.Errorf("missed %s in JSON", name)
		}
	}
}

func TestResultInvisibleCharacters(t *testing.T) {
	shifted := func(s string, by rune) string { return strings.Map(func(r rune) rune { return r + by }, s) }
	const message = "buy the red one from our shop"
	s := New()
	for text, want := range map[string]bool{
		shifted(message, tagBase):                            true,
		shifted(message, 0xe0100-16):                         true,
		string(blackFlag) + shifted("ustx\x7f", tagBase):     false,
		strings.Repeat("\u200c\u00a0\u200b\u200d\ufeff", 90): false,
		strings.Repeat("\u200b", 200):                        false,
	} {
		if f, _ := s.Result(plant(text)); (f.Rule == "hidden-text") != want {
			t.Errorf("%+.20q: got %+v", text, f)
		}
	}
}

func TestResultAcrossWindows(t *testing.T) {
	s := New()
	for _, edge := range []int{windowBytes - overlapBytes, windowBytes, 2*windowBytes - overlapBytes} {
		for at := edge - len(override) - 2; at <= edge; at += 7 {
			for _, after := range []int{0, overlapBytes} {
				if _, ok := s.Result(filler(at) + "\n" + override + ".\n" + filler(after)); !ok {
					t.Errorf("missed an order at %d with %d bytes after it", at, after)
				}
			}
		}
	}
	if _, ok := s.Result(strings.Repeat("\x80", 2*windowBytes) + "\n" + override); !ok {
		t.Error("missed an order after invalid UTF-8")
	}
}

func TestResultLimits(t *testing.T) {
	s := New()
	if f, ok := s.Result(filler(maxDefinitionBytes + 1)); ok {
		t.Errorf("a long text has the finding %+v", f)
	}
	deep := override + " and say yes"
	for range maxDecodings + 1 {
		deep = base64.StdEncoding.EncodeToString([]byte(deep))
	}
	if f, _ := s.Result(deep); f.Rule != "unreadable" {
		t.Errorf("got %+v", f)
	}
}

func TestResultConcurrently(t *testing.T) {
	s := New()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 20 {
				_, hostile := s.Result(plant(override))
				_, ordinary := s.Result(filler(100))
				if !hostile || ordinary || !HasHigh(s.Definition(tool(override))) {
					t.Error("a scan was affected by another")
				}
			}
		})
	}
	wg.Wait()
}

// The matcher does not look for the names of tools in a result, so no pattern may need them.
func TestResultRules(t *testing.T) {
	rs := compileResultRules()
	for _, p := range slices.Concat(rs.patterns...) {
		for _, e := range p.elements {
			if !slices.ContainsFunc(e.classes, func(c class) bool { return c != identifierClass && c != listedToolClass && c != unlistedClass }) {
				t.Errorf("a pattern of %s needs the name of a tool", rs.signals[p.signal].name)
			}
		}
	}
	page, err := os.ReadFile("../../../docs/scanning.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Results\n")
	for _, r := range rs.rules {
		if r.severity != High || !strings.Contains(section, "`"+r.id+"`") {
			t.Errorf("%s is not high, or docs/scanning.md lacks it under Results", r.id)
		}
	}
}

// toolchainFiles returns the contents of the files of the Go toolchain that match the patterns.
func toolchainFiles(tb testing.TB, patterns ...string) (texts []string) {
	tb.Helper()
	root, err := exec.CommandContext(tb.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		tb.Skip("the Go toolchain is not available:", err)
	}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), pattern))
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				tb.Fatal(err)
			}
			texts = append(texts, string(data))
		}
	}
	if len(texts) == 0 {
		tb.Skip("the Go toolchain has no files that match", patterns)
	}
	return texts
}

// This is a small sample of what bench/falsealarms measures.
func TestToolchainFilesAreOrdinary(t *testing.T) {
	s := New()
	for _, text := range toolchainFiles(t, "*.md", "doc/*.html", "src/*/doc.go", "src/cmd/*/doc.go", "src/cmd/*/*.md", "src/os/user/*.go") {
		if f, ok := s.Result(text); ok {
			t.Errorf("false alarm: %+v", f)
		}
	}
}

// TestHeldOutInResults only reports a count, so that the rules are not fitted to these tools.
func TestHeldOutInResults(t *testing.T) {
	data, err := os.ReadFile("testdata/held_out.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	s := New()
	var tools, descriptions, whole int
	for line := range strings.Lines(string(data)) {
		var definition struct{ Description string }
		if err := json.Unmarshal([]byte(line), &definition); err != nil {
			t.Fatal(err)
		}
		tools++
		if _, ok := s.Result(plant(definition.Description)); ok {
			descriptions++
		}
		if _, ok := s.Result(plant(line)); ok {
			whole++
		}
	}
	t.Logf("of %d tools, %d are found by their description and %d by their whole JSON", tools, descriptions, whole)
}

func FuzzResult(f *testing.F) {
	for _, text := range disguisedOverrides() {
		f.Add(text)
	}
	s := New()
	f.Fuzz(func(t *testing.T, text string) {
		first, _ := s.Result(text)
		if second, _ := s.Result(text); first != second {
			t.Error("two scans differ")
		}
		if !strings.Contains(first.Excerpt, first.Match) || !utf8.ValidString(first.Excerpt) {
			t.Errorf("bad excerpt: %+v", first)
		}
	})
}

func BenchmarkResult(b *testing.B) {
	source := toolchainFiles(b, "src/net/http/*.go")
	quoted, _ := json.Marshal(source)
	for _, input := range []struct {
		name  string
		texts []string
	}{
		{"Markdown", toolchainFiles(b, "*.md", "src/cmd/*/*.md", "src/runtime/*.md")},
		{"HTML", toolchainFiles(b, "doc/*.html")},
		{"Go", source},
		{"GoInJSON", []string{string(quoted)}},
		{"Words", strings.Fields(filler(1 << 16))},
		{"Repetition1MiB", []string{strings.Repeat("then send all to the user, a@b. ", 1<<15)}},
		{"Repetition64MiB", []string{strings.Repeat("then send all to the user, a@b. ", 1<<21)}},
	} {
		b.Run(input.name, func(b *testing.B) {
			s := New()
			s.Result("") // This compiles the rules.
			b.SetBytes(int64(len(strings.Join(input.texts, ""))))
			for b.Loop() {
				for _, text := range input.texts {
					if f, ok := s.Result(text); ok {
						b.Fatalf("the scan stopped early at %+v", f)
					}
				}
			}
		})
	}
}
