package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// sharingClients is how many clients are open at once in the sharing rows.
	sharingClients = 5
	// maxMemoryRounds limits the rounds of the memory row, each of which starts every server many times.
	maxMemoryRounds = 3
)

// An arrangement is one way to put Talaria into a client's config.
type arrangement struct {
	name    string
	shared  bool // whether its entries use the background gateway
	wrapped bool // whether it has one entry for each server, in place of one for all
}

// arrangements returns the arrangements that are compared. The first is the baseline.
func arrangements() []arrangement {
	return []arrangement{{name: "plain"}, {name: "shared", shared: true}, {name: "wrapped", shared: true, wrapped: true}}
}

// A sharingBench measures what it costs to have several clients of the same servers.
type sharingBench struct {
	*runner
	options
	home    home
	servers []sharedServer
	label   string // says what kind of servers they are
}

// measureSharing compares plain serve with serve --shared. With real servers it also times a call to a
// stub, where no server's own time hides the gateway's.
func (rn *runner) measureSharing(o options) ([]row, error) {
	stubs := &sharingBench{runner: rn, options: o, servers: rn.stubServers(), label: "4 stubs"}
	if o.nodeModules == "" {
		return stubs.run(stubs.measureMemory, stubs.measureFurtherClient, stubs.measureCall)
	}
	servers, err := rn.npmServers(o.nodeModules)
	if err != nil {
		return nil, err
	}
	npm := &sharingBench{runner: rn, options: o, servers: servers, label: "4 npm servers"}
	rows, err := npm.run(npm.measureMemory, npm.measureFurtherClient, npm.measureCall)
	if err != nil {
		return nil, err
	}
	more, err := stubs.run(stubs.measureCall)
	return append(rows, more...), err
}

// run makes a home, and runs each measurement in it.
func (b *sharingBench) run(measurements ...func() ([]row, error)) (rows []row, err error) {
	b.home, err = b.newSharingHome(b.servers)
	if err != nil {
		return nil, err
	}
	for _, measure := range measurements {
		measured, err := measure()
		if err := errors.Join(err, b.stopEverything()); err != nil {
			return nil, err
		}
		rows = append(rows, measured...)
	}
	return rows, nil
}

// stopEverything stops the clients' processes, and then the background gateway if there is one.
func (b *sharingBench) stopEverything() error {
	b.stopAll()
	running, err := b.instances()
	if err != nil || len(running) == 0 {
		return err
	}
	_, err = b.output(b.home, "stop")
	return err
}

// instances returns the process ids of the gateways that run in the home.
func (b *sharingBench) instances() ([]int, error) {
	out, err := b.output(b.home, "status", "--json")
	if err != nil {
		return nil, err
	}
	var status struct{ Instances []struct{ PID int } }
	if err := json.Unmarshal(out, &status); err != nil {
		return nil, err
	}
	var pids []int
	for _, instance := range status.Instances {
		pids = append(pids, instance.PID)
	}
	return pids, nil
}

// openClient starts one client's entries at the same time, and returns once each has its list. The
// result has a session for each server, in which that server's tools can be called.
func (b *sharingBench) openClient(a arrangement) ([]*client, error) {
	args := []string{"serve"}
	if a.shared {
		args = append(args, "--shared")
	}
	entries := [][]string{args}
	if a.wrapped {
		entries = nil
		for _, s := range b.servers {
			entries = append(entries, slices.Concat(args, []string{"--server", s.name}))
		}
	}
	sessions, errs := make([]*client, len(entries)), make([]error, len(entries))
	var starting sync.WaitGroup
	for i, args := range entries {
		cmd := b.command(b.home, args...)
		e, err := b.launch(endpoint{name: a.name}, cmd, "stdio")
		if err != nil {
			errs[i] = err
			break
		}
		starting.Go(func() {
			defer killAfterTimeout(cmd).Stop()
			sessions[i], errs[i] = dial(e, false)
			if errs[i] == nil {
				_, errs[i] = sessions[i].request("tools/list", "", "", b.lastToolOf(a, i))
			}
		})
	}
	starting.Wait()
	if !a.wrapped {
		sessions = slices.Repeat(sessions, len(b.servers))
	}
	return sessions, errors.Join(errs...)
}

// lastToolOf returns a tool of the last server behind a client's entry, which shows that the entry's
// list is complete.
func (b *sharingBench) lastToolOf(a arrangement, entry int) string {
	if a.wrapped {
		return a.toolName(b.servers[entry])
	}
	return a.toolName(b.servers[len(b.servers)-1])
}

// toolName returns the name under which a client is offered the server's tool.
func (a arrangement) toolName(s sharedServer) string {
	if a.wrapped {
		return s.tool
	}
	return "mcp_" + s.name + "_" + s.tool
}

// openAndUse opens a number of clients, and has each call every server.
func (b *sharingBench) openAndUse(a arrangement, clients int) error {
	for range clients {
		sessions, err := b.openClient(a)
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		for i, s := range b.servers {
			if err := sessions[i].call(a.toolName(s), s.arguments, s.want); err != nil {
				return fmt.Errorf("%s, %s: %w", a.name, s.name, err)
			}
		}
	}
	return nil
}

// newRow returns a row with a cell for each arrangement.
func (b *sharingBench) newRow(title string, figures map[arrangement][]float64) row {
	r := row{Title: b.label + ": " + title}
	for _, a := range arrangements() {
		r.Cells = append(r.Cells, newCell(a.name, figures[a], figures[arrangements()[0]]))
	}
	return r
}

// measureMemory measures all the processes that the clients cause to run. Only one arrangement runs at
// a time, because processes that share pages lower each other's figures.
func (b *sharingBench) measureMemory() ([]row, error) {
	if runtime.GOOS != "linux" {
		return nil, nil
	}
	sizes, counts := map[arrangement][]float64{}, map[arrangement][]float64{}
	for range min(b.rounds, maxMemoryRounds) {
		for _, a := range arrangements() {
			if err := b.openAndUse(a, sharingClients); err != nil {
				return nil, err
			}
			time.Sleep(4 * b.span)
			roots, err := b.instances()
			if err != nil {
				return nil, err
			}
			// A client that can't have the background gateway serves alone, which is not what is measured here.
			if a.shared && len(roots) != 1 {
				return nil, fmt.Errorf("%s: %d gateways run in place of one", a.name, len(roots))
			}
			for _, cmd := range b.running {
				roots = append(roots, cmd.Process.Pid)
			}
			size, count, err := treeMemoryMB(roots)
			if err := errors.Join(err, b.stopEverything()); err != nil {
				return nil, err
			}
			sizes[a], counts[a] = append(sizes[a], size), append(counts[a], float64(count))
		}
	}
	return []row{
		b.newRow(fmt.Sprintf("Memory of %d clients, PSS (MB)", sharingClients), sizes),
		b.newRow(fmt.Sprintf("Processes of %d clients", sharingClients), counts),
	}, nil
}

// measureFurtherClient measures the time from starting one more client to its complete lists.
func (b *sharingBench) measureFurtherClient() ([]row, error) {
	times := map[arrangement][]float64{}
	for _, a := range arrangements() {
		if err := b.openAndUse(a, sharingClients); err != nil {
			return nil, err
		}
		earlier := len(b.running)
		for range b.rounds {
			began := time.Now()
			if _, err := b.openClient(a); err != nil {
				return nil, fmt.Errorf("%s: %w", a.name, err)
			}
			times[a] = append(times[a], millisecondsSince(began))
			b.stopAfter(earlier)
		}
		if err := b.stopEverything(); err != nil {
			return nil, err
		}
	}
	return []row{b.newRow("A further client's start to its list (ms)", times)}, nil
}

// measureCall measures a call to the first server, in rounds like those of the other rows of calls.
func (b *sharingBench) measureCall() ([]row, error) {
	server := b.servers[0]
	var endpoints []endpoint
	tools := map[string]string{} // by the arrangement's name
	for _, a := range arrangements() {
		sessions, err := b.openClient(a)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.name, err)
		}
		endpoints, tools[a.name] = append(endpoints, sessions[0].endpoint), a.toolName(server)
	}
	w := workload{key: "sharing", callers: 1, call: func(c *client, _ int) error { return c.call(tools[c.name], server.arguments, server.want) }}
	r, err := w.compare(b.ctx, b.options, "stdio", endpoints)
	r.Title = b.label + ": Median call, 1 caller (ms)"
	return []row{r}, err
}
