package console

import "strings"

// maxPairedLines is the most changed lines of one value that are compared with each other.
const maxPairedLines = 40

// A diffLine is one line of a report's diff, without its sign.
type diffLine struct {
	Added bool
	Text  marked
}

// diffLines formats a report's diff. Where an added line is the new form of a removed one, it
// highlights the words that differ.
func (c *Console) diffLines(diff []string) []diffLine {
	lines := make([]diffLine, len(diff))
	for i, line := range diff {
		lines[i] = diffLine{line[0] == '+', marked{Before: c.text(line[len("+ "):])}}
	}
	for rest := lines; len(rest) > 0; {
		path, _, _ := strings.Cut(rest[0].Text.Before, ": ")
		n := 1
		for n < len(rest) && strings.HasPrefix(rest[n].Text.Before, path+": ") {
			n++
		}
		if n <= maxPairedLines {
			markPairs(rest[:n], len(path+": "))
		}
		rest = rest[n:]
	}
	return lines
}

// markPairs highlights the differences among the changed lines of one value, which begin with the
// same pathBytes. If there are more than two, a removed line is paired with the later added line
// that keeps most of it, and with none that keeps less than half.
func markPairs(lines []diffLine, pathBytes int) {
	paired := make([]bool, len(lines))
	for i, removed := range lines {
		if removed.Added {
			continue
		}
		partner, mostChanged := -1, (len(removed.Text.Before)-pathBytes)/2
		var old, current marked
		for j := i + 1; j < len(lines); j++ {
			if !lines[j].Added || paired[j] {
				continue
			}
			a, b := markDifference(removed.Text.Before, lines[j].Text.Before)
			if len(a.Mark) <= mostChanged || len(lines) == 2 {
				partner, mostChanged, old, current = j, len(a.Mark)-1, a, b
			}
		}
		if partner >= 0 {
			lines[i].Text, lines[partner].Text, paired[partner] = old, current, true
		}
	}
}

// markDifference highlights, in each of two lines, what is between the words that both begin with
// and the words that both end with.
func markDifference(before, after string) (marked, marked) {
	words := func(s string) []string { return strings.SplitAfter(s+" ", " ") }
	a, b := words(before), words(after)
	start, end := 0, 0
	for start < min(len(a), len(b))-1 && a[start] == b[start] {
		start++
	}
	for end < min(len(a), len(b))-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	mark := func(w []string) marked {
		return marked{strings.Join(w[:start], ""), strings.Join(w[start:len(w)-end], ""), strings.Join(w[len(w)-end:], "")}
	}
	return mark(a), mark(b)
}
