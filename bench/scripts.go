package main

import (
	"fmt"
	"time"
)

// measureScripts measures the time of a script that does nothing, and of one that filters a large result.
func (rn *runner) measureScripts(o options) (rows []row, err error) {
	h, err := rn.newHome(setup{servers: 1})
	if err != nil {
		return nil, err
	}
	c, err := rn.connectTo(h, "--scripts")
	if err != nil {
		return nil, err
	}
	for _, script := range []struct{ title, code, want string }{
		{"An empty script (ms)", ";", "returned nothing"},
		{"A script that parses 1 MiB of small objects (ms)", "return (await tools.mcp_stub0_objects()).rows.at(-1).name", marker},
	} {
		var times []float64
		for range 1 + o.rounds { // The first script also waits for the sandbox to be tested.
			began := time.Now()
			if err := c.call("tool_script", fmt.Sprintf(`{"code":%q}`, script.code), script.want); err != nil {
				return nil, err
			}
			times = append(times, millisecondsSince(began))
		}
		rows = append(rows, talariaRow(script.title, times[1:]...))
	}
	return rows, nil
}

// connectTo starts talaria serve with some flags, and returns a client of it on stdio.
func (rn *runner) connectTo(h home, flags ...string) (*client, error) {
	e, err := rn.launch(endpoint{name: "talaria"}, rn.command(h, append([]string{"serve"}, flags...)...), "stdio")
	if err != nil {
		return nil, err
	}
	return dial(e, false)
}
