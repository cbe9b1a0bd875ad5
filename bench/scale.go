package main

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"time"
)

// A scenario is the size of one scaling test: the servers and tools, the number of clients,
// and the size of a result.
type scenario struct {
	setup
	clients, mebibytes int
}

// A dimension is one quantity whose cost is measured at a base size and at ten times that
// size.
type dimension struct {
	name     string
	rounds   int // the most rounds to run, since some dimensions are slow
	scenario func(times int) scenario
}

func dimensions(shrink int) []dimension {
	return []dimension{
		{"tools", 5, func(times int) scenario { return scenario{setup: setup{servers: 1, tools: 1000 * times / shrink}} }},
		{"servers", 5, func(times int) scenario { return scenario{setup: setup{servers: 10 * times / shrink, tools: 10}} }},
		{"clients", 20, func(times int) scenario { return scenario{setup: setup{servers: 1}, clients: 100 * times / shrink} }},
		{"bytes", 10, func(times int) scenario { return scenario{setup: setup{servers: 1}, mebibytes: times} }},
	}
}

// measureScaling measures each dimension on its own, and then the peak memory with many
// servers, tools and clients at once. On stdio it skips the clients, because a process has
// only one.
func (rn *runner) measureScaling(o options) (rows []row, err error) {
	if runtime.GOOS != "linux" {
		return nil, nil
	}
	for _, m := range o.modes {
		for _, d := range dimensions(o.shrink) {
			if m.stdio() && d.scenario(1).clients > 0 {
				continue
			}
			grown, err := rn.measureDimension(o, m, d)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", m, d.name, err)
			}
			rows = append(rows, grown...)
		}
		all := scenario{setup: setup{servers: 100 / o.shrink, tools: 100}, clients: 1000 / o.shrink}
		if m.stdio() {
			all.clients = 1
		}
		_, memory, err := rn.measureSize(o, m, all)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m, err)
		}
		rows = append(rows, talariaRow(fmt.Sprintf("%s: Clients %d, servers %d, tools %d: peak memory (MB)", m, all.clients, all.servers, all.servers*all.tools), memory))
	}
	return rows, nil
}

// measureDimension returns two rows that compare the base size with ten times that size: one
// for time and one for peak memory.
func (rn *runner) measureDimension(o options, m mode, d dimension) ([]row, error) {
	var took, peaks [2][]float64
	for range min(o.rounds, d.rounds) {
		for i, times := range []int{1, 10} {
			elapsed, memory, err := rn.measureSize(o, m, d.scenario(times))
			if err != nil {
				return nil, err
			}
			took[i], peaks[i] = append(took[i], elapsed), append(peaks[i], memory)
		}
	}
	compared := func(unit string, figures [2][]float64) row {
		return row{fmt.Sprintf("%s: Ten times the %s: %s", m, d.name, unit), []cell{newCell("1x", figures[0], figures[0]), newCell("10x", figures[1], figures[0])}}
	}
	return []row{compared("time (ms)", took), compared("peak memory (MB)", peaks)}, nil
}

// measureSize runs a scenario on a new Talaria, and returns a time in milliseconds and the
// peak memory in megabytes. If the scenario has a large result, the time is that of the median
// call. If it has clients, it is the time for all of them to connect, list and call. Otherwise
// it is the time to the first list.
func (rn *runner) measureSize(o options, m mode, s scenario) (elapsed, memory float64, err error) {
	defer rn.stopAll()
	h, err := rn.newHome(s.setup)
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	e, err := rn.startTalaria(h, m)
	elapsed = millisecondsSince(began)
	if err != nil || e.tools < s.servers*s.tools {
		return 0, 0, errors.Join(err, fmt.Errorf("it listed %d tools", e.tools))
	}
	began = time.Now()
	for range s.clients {
		c, err := dial(e, m.stateless())
		if err != nil {
			return 0, 0, err
		}
		if !m.stdio() {
			defer c.conn.Close()
			stream, err := c.openStream()
			if err != nil {
				return 0, 0, err
			}
			defer stream.Close()
		}
		if err := errors.Join(list(c, 0), echo(c, 0)); err != nil {
			return 0, 0, err
		}
		elapsed = millisecondsSince(began)
		c.body = bytes.Buffer{} // frees the list, since the client stays connected
	}
	if s.mebibytes > 0 {
		large := workload{callers: 1, call: func(c *client, _ int) error {
			return c.call("text", fmt.Sprintf(`{"mebibytes":%d}`, s.mebibytes), marker)
		}}
		elapsed, err = large.load(e, m.stateless(), 2*o.span)
		if err != nil {
			return 0, 0, err
		}
	}
	memory, err = memoryMB(e.pid, "VmHWM")
	return elapsed, memory, err
}
