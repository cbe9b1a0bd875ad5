package schema_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
)

// list joins n copies of template with commas, and replaces each @ with the copy's number.
func list(n int, template string) string {
	copies := make([]string, n)
	for i := range copies {
		copies[i] = strings.ReplaceAll(template, "@", strconv.Itoa(i))
	}
	return strings.Join(copies, ",")
}

func oneArgument(argument string) string { return `{"properties":{"x":` + argument + `}}` }

// mutualReferences returns a schema of n types, each of which refers to the next four.
func mutualReferences(n int) string {
	definitions := make([]string, n)
	for i := range definitions {
		var properties []string
		for j := 1; j <= 4; j++ {
			properties = append(properties, fmt.Sprintf(`"p%d":{"$ref":"#/$defs/d%d"}`, j, (i+j)%n))
		}
		definitions[i] = fmt.Sprintf(`"d%d":{"type":"object","properties":{%s}}`, i, strings.Join(properties, ","))
	}
	return `{"properties":{"x":{"$ref":"#/$defs/d0"}},"$defs":{` + strings.Join(definitions, ",") + `}}`
}

// shapes are the ways in which a schema can be large. Each grows in proportion to n.
var shapes = []struct {
	name  string
	build func(n int) string
}{
	{"mutual references", mutualReferences},
	{"allOf", func(n int) string {
		return `{"allOf":[` + list(n, `{"properties":{"p@":{"type":"string"}},"required":["p@"]}`) + `]}`
	}},
	{"allOf within one property", func(n int) string {
		return `{"allOf":[` + list(n, oneArgument(`{"items":{"properties":{"p@":{"type":"string"}}}}`)) + `]}`
	}},
	{"allOf of anyOf", func(n int) string {
		return oneArgument(`{"allOf":[` + list(n, `{"anyOf":[{"type":"integer","minimum":@},{"type":"string"}]}`) + `]}`)
	}},
	{"oneOf at the root", func(n int) string {
		return `{"oneOf":[` + list(n, `{"properties":{"kind":{"const":"k@"},"p@":{"type":"string"}},"required":["kind","p@"]}`) + `]}`
	}},
	{"anyOf beside properties", func(n int) string {
		return oneArgument(`{"properties":{` + list(n, `"p@":{"type":"string"}`) + `},"anyOf":[` + list(n, `{"required":["p@"]}`) + `]}`)
	}},
	{"required properties", func(n int) string {
		return `{"properties":{` + list(n, `"p@":{"type":"string"}`) + `},"required":[` + list(n, `"p@"`) + `]}`
	}},
	{"untyped properties", func(n int) string { return `{"properties":{` + list(n, `"p@":{}`) + `}}` }},
	{"renamed arguments", func(n int) string {
		long := strings.Repeat("a", 64)
		return `{"properties":{` + list(n, `"`+long+`@":true`) + `,"` + long + `":true,` + list(n, `"`+long[:56]+`_@":true`) + `}}`
	}},
	{"nesting", func(n int) string { return strings.Repeat(`{"items":`, n) + `{}` + strings.Repeat(`}`, n) }},
	{"references into large definitions", func(n int) string {
		return `{"properties":{` + list(n, `"p@":{"$ref":"#/$defs/d@"}`) + `},"$defs":{` + list(n, `"d@":{"type":"string"}`) + `}}`
	}},
	{"references to one large definition", func(n int) string {
		return `{"properties":{` + list(n, `"p@":{"$ref":"#/$defs/d"}`) + `},"$defs":{"d":{"enum":[` + list(n, `"v@"`) + `]}}}`
	}},
	{"enum", func(n int) string { return oneArgument(`{"enum":[` + list(n, `"v@"`) + `]}`) }},
	{"patterns that ignore case", func(n int) string {
		return `{"properties":{` + list(n, `"p@":{"type":"string","pattern":"(?i)[B-\\x{1e900}]"}`) + `}}`
	}},
}

// allocatedBytes returns how much memory one repair allocates. The schema may be too large to offer.
func allocatedBytes(t *testing.T, d schema.Dialect, raw string) uint64 {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := schema.Repair(d, "tool", []byte(raw))
	runtime.ReadMemStats(&after)
	if err != nil && !strings.Contains(err.Error(), "larger than") {
		t.Fatal(err)
	}
	return after.TotalAlloc - before.TotalAlloc
}

// Eight times the input allocates about eight times the memory if the work is linear, and 64 times if it is quadratic.
func TestAllocationGrowsLinearly(t *testing.T) {
	for _, shape := range shapes {
		for _, d := range dialects {
			small, large := allocatedBytes(t, d, shape.build(250)), allocatedBytes(t, d, shape.build(2000))
			if large > 16*small {
				t.Errorf("%s, %s: %d bytes for 250 elements, but %d for 2000", shape.name, d, small, large)
			}
		}
	}
}

func TestDeepInliningIsRejectedBeforeItIsBuilt(t *testing.T) {
	for _, d := range dialects {
		if got := allocatedBytes(t, d, mutualReferences(10)); got > 4<<20 {
			t.Errorf("%s: allocated %d bytes for ten types that refer to each other", d, got)
		}
	}
}

func BenchmarkRepair(b *testing.B) {
	for _, shape := range shapes {
		for _, n := range []int{10, 500, 5000} {
			raw := []byte(shape.build(n))
			for _, d := range dialects {
				b.Run(fmt.Sprintf("%s/%d/%s", shape.name, n, d), func(b *testing.B) {
					b.SetBytes(int64(len(raw)))
					b.ReportAllocs()
					for b.Loop() {
						_, _ = schema.Repair(d, "tool", raw) // The largest schemas are refused, which must also be fast.
					}
				})
			}
		}
	}
}
