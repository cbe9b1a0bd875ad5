package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// measureRules measures what argument rules and the result guards cost. Each row compares Talaria with a
// second Talaria that lacks the setting.
func (rn *runner) measureRules(o options) (rows []row, err error) {
	folder := filepath.Join(rn.dir, "notes")
	path := filepath.ToSlash(filepath.Join(folder, "out", "note.txt"))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	echoPath := workload{key: "rules", title: "Median call with a rule (ms)", callers: 1, call: func(c *client, _ int) error {
		return c.call("echo", fmt.Sprintf(`{"text":%q}`, path), path)
	}}
	withRules := []variant{
		{"schema", `overrides: {echo: {require: {text: {pattern: '[.]txt$', maxLength: 1000}}}}`},
		{"under", fmt.Sprintf(`overrides: {echo: {require: {text: {under: %q}}}}`, folder)},
		{"under-or-ask", fmt.Sprintf(`overrides: {echo: {require: {text: {under: %q}}, otherwise: ask}}`, folder)},
	}
	withGuards := []variant{{"guarded", "results: {secrets: redact, scan: block}"}}
	for _, m := range o.modes {
		if m.stateless() {
			continue // The era makes no difference to these steps.
		}
		compared, err := rn.compareVariants(o, m, withRules, echoPath)
		if err != nil {
			return nil, err
		}
		guarded, err := rn.compareVariants(o, m, withGuards, largeResult("prose", "1 MiB of prose (ms)"), largeResult("objects", "1 MiB of small objects (ms)"))
		if err != nil {
			return nil, err
		}
		rows = append(append(rows, compared...), guarded...)
	}
	return rows, nil
}

// A variant is a Talaria whose server has further keys, which are written as in a YAML flow mapping.
type variant struct{ name, keys string }

// compareVariants measures each workload on a plain Talaria, on a second one as a control, and on the variants.
func (rn *runner) compareVariants(o options, m mode, variants []variant, workloads ...workload) (rows []row, err error) {
	defer rn.stopAll()
	var endpoints []endpoint
	for _, v := range append([]variant{{name: "plain"}, {name: "control"}}, variants...) {
		e, err := rn.startFresh(setup{servers: 1, keys: v.keys}, m)
		if err != nil {
			return nil, err
		}
		e.name = v.name
		endpoints = append(endpoints, e)
	}
	for _, w := range workloads {
		r, err := w.compare(rn.ctx, o, m, endpoints)
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}
