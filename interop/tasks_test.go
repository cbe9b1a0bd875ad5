package interop

import (
	"fmt"
	"path/filepath"
	"testing"
)

// tasksHome has a stateless server with the tasks extension, its names left as they are.
func tasksHome(t *testing.T) string {
	t.Helper()
	script, err := filepath.Abs("peers/tasks-server.mjs")
	must(t, err)
	return newHome(t, fmt.Sprintf("  jobs:\n    tool_name: \"{tool}\"\n    command: node\n    args: [%q]\n", script))
}

// The extension's scenarios are not among the required ones. One does not apply:
// tasks-required-task-error wants a client without tasks refused, and Talaria serves it.
func TestConformanceOfTasks(t *testing.T) {
	t.Parallel()
	url := openGateway(t, tasksHome(t))
	for _, scenario := range []string{
		"tasks-lifecycle", "tasks-capability-negotiation", "tasks-wire-fields", "tasks-request-state-removal", "tasks-mrtr-input",
		"tasks-request-headers", "tasks-dispatch-and-envelope", "tasks-mrtr-composition",
	} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			results := runSuite(t, "server", "--url", url, "--scenario", scenario)
			t.Logf("%d checks passed", wantPassed(t, scenario, results[scenario]))
		})
	}
}

func TestTasksAreAwaitedForClientsWithoutThem(t *testing.T) {
	t.Parallel()
	for _, era := range []string{handshakeEra, statelessEra} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			c := startTypeScript(t, era, overHTTP(t, tasksHome(t)), answers(object{"name": "Maia", "confirm": true}))
			wantText(t, call(t, c, "slow_compute", object{"seconds": 0.2}), "computed")
			wantText(t, call(t, c, "multi_input", object{}), `"who":{`, `"sure":{`, "Maia")
			wantText(t, call(t, c, "test_tool_with_task", object{}), "Hello, Maia!")

			failed := ask[toolResult](t, c, "tools/call", object{"name": "failing_job", "arguments": object{}})
			wantEqual(t, "isError", failed.IsError, true)
			wantText(t, failed.text(), "the job failed")
			_, err := c.request(t, "tools/call", object{"name": "protocol_error_job", "arguments": object{}})
			wantText(t, fmt.Sprint(err), "-32603", "the job crashed")
		})
	}
}
