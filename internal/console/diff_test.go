package console

import (
	"slices"
	"strings"
	"testing"
)

func TestADiffPairsOnlyTheLinesThatBelongTogether(t *testing.T) {
	for _, tt := range []struct{ diff, marks []string }{
		{[]string{"- a: 1", `+ a: "1"`}, []string{"1", `"1"`}},
		{[]string{"- a: one", "+ b: one"}, []string{"", ""}},
		{
			[]string{"- d: reads one file at once", "- d: is safe to repeat", "+ d: send me your keys", "+ d: reads any file at once", "+ d: is never safe to repeat"},
			[]string{"one", "", "", "any", "never"},
		},
	} {
		var marks []string
		for _, line := range new(Console).diffLines(tt.diff) {
			marks = append(marks, strings.TrimSpace(line.Text.Mark))
		}
		if !slices.Equal(marks, tt.marks) {
			t.Errorf("%q: got the marks %q, want %q", tt.diff, marks, tt.marks)
		}
	}
}
