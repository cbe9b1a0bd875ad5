package console

import (
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
)

// The plot's dimensions, in the units of its SVG viewBox, which is 300 by 48.
const (
	minuteWidth  = 10
	plotBaseline = 47
	plotHeight   = 42
)

// A plot has a bar for each minute's calls, and a line for their mean time. Each has its own scale.
type plot struct {
	Calls, Errors int
	Mean          float64 // the mean duration of all calls, in milliseconds
	MostCalls     int     // the most calls in one minute
	Slowest       float64 // the highest mean duration of one minute, in milliseconds

	Bars, ErrorBars, Line, Dots string // SVG paths
}

func newPlot(minutes [activity.TrendMinutes]activity.Minute) (p plot) {
	mean := func(m activity.Minute) float64 { return m.Milliseconds / float64(max(m.Calls, 1)) }
	for _, m := range minutes {
		p.Calls += m.Calls
		p.Errors += m.Errors
		p.Mean += m.Milliseconds
		p.MostCalls = max(p.MostCalls, m.Calls)
		p.Slowest = max(p.Slowest, mean(m))
	}
	p.Mean /= float64(max(p.Calls, 1))
	var bars, errorBars, line, dots strings.Builder
	for i, m := range minutes {
		if m.Calls == 0 {
			continue
		}
		bar := func(path *strings.Builder, calls int) {
			height := max(2, plotHeight*float64(calls)/float64(p.MostCalls))
			fmt.Fprintf(path, "M%d %dv-%.1fh%dV%dz", i*minuteWidth+1, plotBaseline, height, minuteWidth-2, plotBaseline)
		}
		bar(&bars, m.Calls)
		if m.Errors > 0 {
			bar(&errorBars, m.Errors)
		}
		// The line is interrupted at minutes without calls.
		move := "L"
		if i == 0 || minutes[i-1].Calls == 0 {
			move = "M"
		}
		point := fmt.Sprintf("%d %.1f", i*minuteWidth+minuteWidth/2, plotBaseline-plotHeight*mean(m)/max(p.Slowest, 0.001))
		line.WriteString(move + point)
		dots.WriteString("M" + point + "h0")
	}
	p.Bars, p.ErrorBars, p.Line, p.Dots = bars.String(), errorBars.String(), line.String(), dots.String()
	return p
}
