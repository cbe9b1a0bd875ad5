package schema

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
)

// llama.cpp, which LM Studio also runs, converts the schemas of all tools to one
// grammar (common/json-schema-to-grammar.cpp) and then parses that grammar
// (src/llama-grammar.cpp). A failure in either step fails the whole request.
// Releases differ in what they accept, so these rules follow the stricter ones.
const (
	// maxRepetitions limits a length, a number of items, and the repetitions in
	// one pattern. The parser makes a rule for each repetition, and refuses 2000
	// rules in one group. The margin is for the rules that the converter adds.
	maxRepetitions = 1000
	// maxIntegerBound limits the bounds of an integer. The converter reads them
	// as 64-bit integers, and fails on the extremes and on what overflows.
	maxIntegerBound = 1 << 53
)

// restrictForLocal removes those of a schema's own keywords that llama.cpp
// refuses. The description tells the model about each constraint that is removed.
func restrictForLocal(n *node) {
	if pattern := n.keywords.Text("pattern"); n.has("pattern") && !isLocalPattern(pattern) {
		n.remove("pattern")
		if pattern != "" {
			n.describe("Must match the regular expression /" + pattern + "/.")
		}
	}
	restrictRange(n, maxRepetitions, bound{"minLength", "At least %s characters."}, bound{"maxLength", "At most %s characters."})
	restrictRange(n, maxRepetitions, bound{"minItems", "At least %s items."}, bound{"maxItems", "At most %s items."})
	if n.typeName() == "integer" {
		restrictRange(n, maxIntegerBound,
			bound{"minimum", "At least %s."}, bound{"exclusiveMinimum", "Greater than %s."},
			bound{"maximum", "At most %s."}, bound{"exclusiveMaximum", "Less than %s."})
	}
	removeReferenceLookalikes(n)
	// To allow other properties, the converter puts each byte of the declared names in a character class, unescaped.
	allowsOthers := n.additional != nil || n.keywords.IsTrue("additionalProperties")
	if allowsOthers && slices.ContainsFunc(n.properties, func(p property) bool { return strings.ContainsAny(p.name, `]\`) }) {
		n.remove("additionalProperties")
	}
	// The converter takes {} to mean an object, and older releases refuse any other schema without a type.
	if !n.has("type") && !n.has("anyOf") && !n.has("enum") {
		n.setAnyOf(append(anyValueBranches(), ofType("null")))
	}
}

// A bound is a keyword that limits a number, with a format for the sentence that replaces it.
type bound struct{ keyword, sentence string }

// restrictRange moves to the description each bound whose magnitude exceeds limit.
// It moves them all if they leave no whole number, because the converter does not check for that.
func restrictRange(n *node, limit float64, bounds ...bound) {
	value := func(keyword string) float64 {
		// A number that is out of range becomes an infinity, which exceeds every limit.
		number, _ := strconv.ParseFloat(string(n.keywords.Get(keyword)), 64)
		return math.Trunc(number)
	}
	lowest, highest := math.Inf(-1), math.Inf(1)
	for _, b := range bounds {
		if !n.has(b.keyword) {
			continue
		}
		switch b.keyword {
		case "minimum", "minLength", "minItems":
			lowest = max(lowest, value(b.keyword))
		case "exclusiveMinimum":
			lowest = max(lowest, value(b.keyword)+1)
		case "exclusiveMaximum":
			highest = min(highest, value(b.keyword)-1)
		default:
			highest = min(highest, value(b.keyword))
		}
	}
	for _, b := range bounds {
		if n.has(b.keyword) && (lowest > highest || math.Abs(value(b.keyword)) > limit) {
			n.describe(fmt.Sprintf(b.sentence, n.keywords.Get(b.keyword)))
			n.remove(b.keyword)
		}
	}
}

// removeReferenceLookalikes removes members named $ref from data and from properties.
// The converter takes such a member for a reference wherever it stands.
func removeReferenceLookalikes(n *node) {
	mentionsReference := func(value []byte) bool { return bytes.Contains(value, []byte(`"$ref"`)) }
	for _, keyword := range []string{"default", "examples"} {
		if mentionsReference(n.keywords.Get(keyword)) {
			n.remove(keyword)
		}
	}
	for _, value := range n.enum {
		if value[0] != '"' && mentionsReference(value) {
			describeEnum(n)
			break
		}
	}
	if i := slices.IndexFunc(n.properties, func(p property) bool { return p.name == "$ref" }); i >= 0 {
		n.setProperties(slices.Delete(slices.Clone(n.properties), i, i+1))
		n.remove("additionalProperties")
		n.setTrue("additionalProperties")
		n.describe(`It also has the property "$ref".`)
	}
}

// These are the parts of a pattern that the converter translates correctly. It
// copies other escapes, such as \d, into a grammar that does not have them. It
// applies a quantifier after an escape to all the text before it, and it does
// not terminate on a stray ] or }. Older releases do not know (?: either.
const (
	patternLiteral    = `[A-Za-z0-9 !#%&',/:;<=>@_~-]`
	patternEscape     = `\\[$()*+.?\[\]^{|}]`
	patternClass      = `\[\^?(?:[ -Z_-~]|\\[\[\]\\nrt]|\\x[0-9A-Fa-f]{2})(?:[ -Z^-~]|\\[\[\]\\nrt]|\\x[0-9A-Fa-f]{2})*\]`
	patternQuantifier = `[*+?]|\{[0-9]+(?:,[0-9]*)?\}`
)

var localPatternSyntax = regexp.MustCompile(`^\^(?:[(|]|` + patternEscape +
	`|(?:[.)]|` + patternLiteral + `|` + patternClass + `)(?:` + patternQuantifier + `)?)+\$$`)

// isLocalPattern reports whether llama.cpp can compile a pattern. It must be anchored at both ends.
func isLocalPattern(pattern string) bool {
	if len(pattern) > maxRepetitions || !localPatternSyntax.MatchString(pattern) {
		return false
	}
	parsed, err := syntax.Parse(strings.TrimSuffix(pattern[1:], "$"), syntax.Perl)
	if err != nil {
		return false
	}
	repetitions := 0
	return checkRepetitions(parsed, &repetitions) && repetitions <= maxRepetitions
}

// checkRepetitions adds the counts of a pattern's quantifiers and groups to total. It reports
// false if the pattern repeats something that may be empty, which the parser can refuse as left
// recursion, or repeats something zero times, for which the converter writes nothing.
func checkRepetitions(re *syntax.Regexp, total *int) bool {
	switch re.Op {
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		if mayBeEmpty(re.Sub[0]) || re.Op == syntax.OpRepeat && re.Max == 0 {
			return false
		}
		*total += max(1, re.Min, re.Max)
	case syntax.OpQuest, syntax.OpCapture:
		*total++
	}
	for _, sub := range re.Sub {
		if !checkRepetitions(sub, total) {
			return false
		}
	}
	return true
}

// mayBeEmpty reports whether a pattern can match the empty string.
func mayBeEmpty(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpStar, syntax.OpQuest:
		return true
	case syntax.OpRepeat:
		return re.Min == 0 || mayBeEmpty(re.Sub[0])
	case syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, mayBeEmpty)
	case syntax.OpCapture, syntax.OpConcat, syntax.OpPlus:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !mayBeEmpty(sub) })
	}
	return false
}
