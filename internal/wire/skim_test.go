package wire

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func skimSamples() []string {
	return []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"a":{"a":1,"b":[]},"b":[{"a":{}},{"a":2}],"ab":null}}}`,
		`{ "id" : -0.5e+10 , "result" : { "t" : "a long run of plain text, é, \"q\" \\ \/ \b\f\n\r\t \u00e9 \uD83D" , "n" : [ 0 , 10 , 1.25E-3 , true , false ] } } `,
		`{"result":{},"params":{"x":"1234567","y":"12345678","z":"123456789\\"}}`,
	}
}

// checkSkim checks the skimmer against the JSON library, and reports whether the skimmer accepted data.
func checkSkim(t *testing.T, data []byte, keys Keys) bool {
	t.Helper()
	envelope, outline, ok := skim(data, keys, Object{})
	if !ok {
		return false
	}
	if err := Validate(data, keys); err != nil {
		t.Fatalf("%q passed, but: %v", data, err)
	}
	if !reflect.DeepEqual(envelope, Fields(data)) || !reflect.DeepEqual(outline.members, Fields(outline.raw)) {
		t.Fatalf("%q was split into %q and %q", data, envelope, outline.members)
	}
	return true
}

func TestSkimmingPassesOnlyWhatIsValid(t *testing.T) {
	const alphabet = "{}[]\",:\\ \t\n\x00\x1f\x7f\x80\xa2\xdcabeEu019-+.tfn"
	random, passed := rand.New(rand.NewPCG(12, 12)), 0
	for _, sample := range skimSamples() {
		if !checkSkim(t, []byte(sample), UniqueKeys) {
			t.Errorf("%s takes the slow way", sample)
		}
		for range 20_000 {
			data := []byte(sample)
			for range 1 + random.IntN(2) {
				at, c := random.IntN(len(data)), alphabet[random.IntN(len(alphabet))]
				data = slices.Replace(data, at, at+random.IntN(2), bytes.Repeat([]byte{c}, random.IntN(2))...)
			}
			if checkSkim(t, data, AnyKeys) != (data[0] == '{' && Validate(data, AnyKeys) == nil) {
				t.Fatalf("%q takes the slow way", data)
			}
			if checkSkim(t, data, UniqueKeys) {
				passed++
			}
		}
		for end := range len(strings.TrimSpace(sample)) {
			if checkSkim(t, []byte(sample[:end]), AnyKeys) {
				t.Fatalf("%s passed", sample[:end])
			}
		}
	}
	if passed == 0 {
		t.Error("no changed message passed")
	}
	for _, twice := range []string{`{"a":1,"\u0061":2}`, "{\"\xff\":1,\"\xfe\":2}", `{"a":{"b":1},"c":[{"b":1,"d":{},"b":2}]}`} {
		if checkSkim(t, []byte(twice), UniqueKeys) {
			t.Errorf("%s passed", twice)
		}
	}
}

func FuzzSkim(f *testing.F) {
	for _, sample := range skimSamples() {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		checkSkim(t, data, AnyKeys)
		checkSkim(t, data, UniqueKeys)
	})
}

func BenchmarkParse(b *testing.B) {
	for name, piece := range map[string]string{
		"text": `"A line of a file, with \"quotes\" in it and a break at its end.\n",`, "objects": `{"id":1234,"name":"row","open":true,"tags":["a","b"]},`,
	} {
		data := []byte(`{"id":1,"result":{"all":[` + strings.Repeat(piece, 1<<20/len(piece)) + `0]}}`)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if _, err := Parse(data, AnyKeys); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
