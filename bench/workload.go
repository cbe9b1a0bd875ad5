package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A workload is one timed row of the report.
type workload struct {
	key, title     string
	callers        int  // with several, the figure is calls a second; with one, the median time
	needsManyTools bool // whether the stub must list manyTools tools
	call           func(c *client, caller int) error
}

// echo calls the echo tool with a text that identifies the call, and checks that it comes
// back.
func echo(c *client, caller int) error {
	text := fmt.Sprintf("call %d of caller %d, and about as many words as a short answer has", c.lastID, caller)
	return c.call("echo", `{"text":"`+text+`"}`, text)
}

// list lists the tools, and checks that the last one is there.
func list(c *client, _ int) error {
	_, err := c.request("tools/list", "", "", c.lastTool)
	return err
}

// largeResult returns the workload in which one caller calls a tool of the stub that has a large result.
func largeResult(tool, title string) workload {
	return workload{key: tool, title: title, callers: 1, call: func(c *client, _ int) error { return c.call(tool, "{}", marker) }}
}

func workloads() []workload {
	return []workload{
		{"throughput", "Calls a second, 32 callers", 32, false, echo},
		{"latency", "Median call, 1 caller (ms)", 1, false, echo},
		largeResult("text", "1 MiB text result (ms)"),
		largeResult("objects", "1 MiB of small objects (ms)"),
		{"list", "List of 5,000 tools (ms)", 1, true, list},
	}
}

// compareAll measures the chosen workloads in one mode. The gateways given with -gateway take
// part only in the mode "http".
func (rn *runner) compareAll(o options, m mode, progress io.Writer) (rows []row, err error) {
	defer rn.stopAll()
	started := map[bool][]endpoint{} // by needsManyTools
	for _, w := range workloads() {
		if !slices.Contains(o.rows, w.key) {
			continue
		}
		fmt.Fprintf(progress, "measuring: %s, %s\n", m, w.key)
		if started[w.needsManyTools] == nil {
			tools := 0
			if w.needsManyTools {
				tools = manyTools
			}
			started[w.needsManyTools], err = rn.startCompared(tools, m)
			if err != nil {
				return nil, err
			}
		}
		endpoints := slices.Clone(started[w.needsManyTools])
		for _, other := range o.others {
			if err := other.inspect(false); err != nil {
				return nil, fmt.Errorf("%s: %w", other.name, err)
			} else if m == "http" && (other.tools >= manyTools) == w.needsManyTools {
				endpoints = append(endpoints, other)
			}
		}
		row, err := w.compare(rn.ctx, o, m, endpoints)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// compare measures every endpoint once in each round. The order is shuffled, so that changes
// in the machine's speed affect all of them equally. endpoints[0] must be the floor.
func (w workload) compare(ctx context.Context, o options, m mode, endpoints []endpoint) (row, error) {
	figures := make([][]float64, len(endpoints))
	order := rand.New(rand.NewPCG(1, 1))
	for round := range 1 + o.rounds {
		for _, i := range order.Perm(len(endpoints)) {
			figure, err := w.load(endpoints[i], m.stateless(), o.span)
			if err := errors.Join(ctx.Err(), err); err != nil {
				return row{}, fmt.Errorf("%s, %s: %w", endpoints[i].name, w.key, err)
			}
			if round > 0 { // the first round is a warm-up
				figures[i] = append(figures[i], figure)
			}
		}
	}
	result := row{Title: string(m) + ": " + w.title}
	for i, e := range endpoints {
		result.Cells = append(result.Cells, newCell(e.name, figures[i], figures[0]))
	}
	return result, nil
}

// load makes each caller call repeatedly for span, and at least once. It returns the median
// time in milliseconds if there is one caller, and otherwise the calls a second.
func (w workload) load(e endpoint, stateless bool, span time.Duration) (float64, error) {
	var clients []*client
	for range w.callers {
		c, err := dial(e, stateless)
		if err != nil {
			return 0, err
		}
		defer c.close()
		clients = append(clients, c)
	}
	times, errs := make([][]float64, len(clients)), make([]error, len(clients))
	var callers sync.WaitGroup
	start := time.Now()
	for i, c := range clients {
		callers.Go(func() {
			for errs[i] == nil && (times[i] == nil || time.Since(start) < span) {
				sent := time.Now()
				errs[i] = w.call(c, i)
				times[i] = append(times[i], millisecondsSince(sent))
			}
		})
	}
	callers.Wait()
	elapsed := time.Since(start)
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return 0, errs[i]
	}
	if w.callers == 1 {
		return median(times[0]), nil
	}
	return float64(len(slices.Concat(times...))) / elapsed.Seconds(), nil
}
