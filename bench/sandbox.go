package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// measureSandbox compares a gateway whose one server is confined with two whose server is not. The second
// of those is a control that shows the noise. There are no rows on a system that can't confine a server.
func (rn *runner) measureSandbox(o options) ([]row, error) {
	backend, err := new(sandbox.Detector).Backend(rn.ctx)
	if err != nil {
		return nil, rn.ctx.Err()
	}
	names := []string{"unconfined", "control", backend.Name}
	var homes []home
	for _, name := range names {
		h, err := rn.newHome(setup{servers: 1, keys: fmt.Sprint("sandbox: ", name == backend.Name)})
		if err != nil {
			return nil, err
		}
		homes = append(homes, h)
	}
	times, sizes := make([][]float64, len(names)), make([][]float64, len(names))
	for range o.rounds {
		for i, h := range homes {
			milliseconds, size, err := rn.measureOneStart(h)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", names[i], err)
			}
			times[i], sizes[i] = append(times[i], milliseconds), append(sizes[i], size)
		}
	}
	rowOf := func(title string, figures [][]float64) row {
		r := row{Title: "Sandbox: " + title}
		for i, name := range names {
			r.Cells = append(r.Cells, newCell(name, figures[i], figures[0]))
		}
		return r
	}
	rows := []row{rowOf("Start to first list, with the proof (ms)", times)}
	if runtime.GOOS == "linux" {
		rows = append(rows, rowOf("Memory of gateway and server, PSS (MB)", sizes))
	}

	var endpoints []endpoint
	for i, h := range homes {
		e, err := rn.startTalaria(h, "stdio")
		if err != nil {
			return nil, err
		}
		e.name = names[i]
		endpoints = append(endpoints, e)
	}
	latency := workloads()[slices.IndexFunc(workloads(), func(w workload) bool { return w.key == "latency" })]
	calls, err := latency.compare(rn.ctx, o, "stdio", endpoints)
	calls.Title = "Sandbox: " + latency.title
	return append(rows, calls), err
}

// measureOneStart starts and stops Talaria in a home. It returns the time until its server had listed, and
// on Linux the memory of all its processes.
func (rn *runner) measureOneStart(h home) (milliseconds, megabytes float64, err error) {
	defer rn.stopAll()
	began := time.Now()
	e, err := rn.startTalaria(h, "stdio")
	milliseconds = millisecondsSince(began)
	if err == nil && e.tools == 0 {
		err = errors.New("its server did not start")
	}
	if err == nil && runtime.GOOS == "linux" {
		megabytes, _, err = treeMemoryMB([]int{e.pid})
	}
	return milliseconds, megabytes, err
}
