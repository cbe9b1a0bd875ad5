package main

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"time"
)

// A scenario is one gateway, and what is asked of it.
type scenario struct {
	setup
	clients, mebibytes int
}

// A dimension is one thing that is made ten times as large.
type dimension struct {
	name     string
	rounds   int // at most: some are slow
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

// measureScaling makes one thing ten times as large at a time, and then all at once.
// On stdio a process has only one client.
func (l *runner) measureScaling(o options) (rows []row, err error) {
	if runtime.GOOS != "linux" {
		return nil, nil
	}
	for _, m := range o.modes {
		for _, g := range dimensions(o.shrink) {
			if m.stdio() && g.scenario(1).clients > 0 {
				continue
			}
			grown, err := l.measureDimension(o, m, g)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", m, g.name, err)
			}
			rows = append(rows, grown...)
		}
		all := scenario{setup: setup{servers: 100 / o.shrink, tools: 100}, clients: 1000 / o.shrink}
		if m.stdio() {
			all.clients = 1
		}
		_, memory, err := l.measureSize(o, m, all)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m, err)
		}
		rows = append(rows, talariaRow(fmt.Sprintf("%s: Clients %d, servers %d, tools %d: peak memory (MB)", m, all.clients, all.servers, all.servers*all.tools), memory))
	}
	return rows, nil
}

func (l *runner) measureDimension(o options, m mode, g dimension) ([]row, error) {
	var took, held [2][]float64
	for range min(o.rounds, g.rounds) {
		for i, times := range []int{1, 10} {
			elapsed, memory, err := l.measureSize(o, m, g.scenario(times))
			if err != nil {
				return nil, err
			}
			took[i], held[i] = append(took[i], elapsed), append(held[i], memory)
		}
	}
	compared := func(unit string, figures [2][]float64) row {
		return row{fmt.Sprintf("%s: Ten times the %s: %s", m, g.name, unit), []cell{newCell("1x", figures[0], figures[0]), newCell("10x", figures[1], figures[0])}}
	}
	return []row{compared("time (ms)", took), compared("peak memory (MB)", held)}, nil
}

// measureSize starts a gateway on an empty home. The time is that of the calls, or
// else of connecting the clients, or else until the first list.
func (l *runner) measureSize(o options, m mode, s scenario) (elapsed, memory float64, err error) {
	defer l.stopAll()
	h, err := l.newHome(s.setup)
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	e, err := l.startTalaria(h, m)
	if elapsed = millisecondsSince(began); err != nil || e.tools < s.servers*s.tools {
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
		c.body, elapsed = bytes.Buffer{}, millisecondsSince(began)
	}
	if s.mebibytes > 0 {
		large := workload{callers: 1, call: func(c *client, _ int) error {
			return c.call("text", fmt.Sprintf(`{"mebibytes":%d}`, s.mebibytes), marker)
		}}
		if elapsed, err = large.load(e, m.stateless(), 2*o.span); err != nil {
			return 0, 0, err
		}
	}
	memory, err = memoryMB(e.pid, "VmHWM")
	return elapsed, memory, err
}
