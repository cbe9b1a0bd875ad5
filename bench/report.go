package main

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"slices"
	"text/tabwriter"
)

type report struct {
	Method string `json:"method"`
	Rows   []row  `json:"rows"`
}

type row struct {
	Title string `json:"title"`
	Cells []cell `json:"cells"`
}

// A cell is one gateway's result in one row. For idle memory, only Median is set.
type cell struct {
	Gateway string    `json:"gateway"`
	Median  float64   `json:"median"`
	Ratio   *spread   `json:"ratio,omitempty"` // relative to the first cell's figure in the same round
	Rounds  []float64 `json:"rounds,omitempty"`
}

// A spread is a median with its lower and upper quartiles.
type spread struct {
	Low    float64 `json:"low"`
	Median float64 `json:"median"`
	High   float64 `json:"high"`
}

func newReport(o options) *report {
	return &report{Method: fmt.Sprintf("%d rounds of %v, %s on %s/%s, %d processors",
		o.rounds, o.span, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())}
}

// newCell summarizes a gateway's figures, and their ratios to the floor's figures of the same
// rounds.
func newCell(gateway string, rounds, floor []float64) cell {
	c := cell{Gateway: gateway, Median: median(rounds), Rounds: rounds}
	if slices.Contains(floor, 0) { // a coarse clock can measure zero for a call
		return c
	}
	ratios := make([]float64, len(rounds))
	for i := range rounds {
		ratios[i] = rounds[i] / floor[i]
	}
	c.Ratio = &spread{quantile(ratios, 0.25), median(ratios), quantile(ratios, 0.75)}
	return c
}

func median(values []float64) float64 { return quantile(values, 0.5) }

// quantile returns the q-quantile of values, interpolating linearly between the two nearest.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	place := q * float64(len(sorted)-1)
	below := int(place)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (place-float64(below))*(sorted[above]-sorted[below])
}

func (r *report) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(r)
	}
	fmt.Fprintf(w, "%s\n\n", r.Method)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tGATEWAY\tMEDIAN\tTO THE FIRST (QUARTILES)")
	for _, row := range r.Rows {
		title := row.Title
		for i, c := range row.Cells {
			figure, ratio := fmt.Sprintf("%.3g", c.Median), ""
			if c.Median >= 100 {
				figure = fmt.Sprintf("%.0f", c.Median)
			}
			if i > 0 && c.Ratio != nil {
				ratio = fmt.Sprintf("%.2f (%.2f-%.2f)", c.Ratio.Median, c.Ratio.Low, c.Ratio.High)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", title, c.Gateway, figure, ratio)
			title = ""
		}
	}
	return table.Flush()
}
