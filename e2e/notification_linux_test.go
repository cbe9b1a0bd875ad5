package e2e

import (
	"os"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestAWaitingCallRaisesADesktopNotification(t *testing.T) {
	t.Parallel()
	each(t, map[string]bool{"on": true, "off": false}, func(t *testing.T, on bool) {
		h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{}), "approve: echo"), "talaria: {notifications: "+toJSON(on)+"}\n")
		must(t, os.Chmod(h.write("bin/notify-send", "#!/bin/sh\necho \"$@\" >> \"$0.log\"\n"), 0o700))
		p := h.setenv("PATH", h.path("bin")).setenv("DISPLAY", ":99").start("serve", "--approval-wait", "0")
		p.connect(overStdio).call("mcp_a_echo", `{"password":"hunter2"}`).wantFailure()
		p.stop()
		shown, err := os.ReadFile(h.path("bin/notify-send.log"))
		wantEqual(t, "whether a notification was shown", err == nil, on)
		if on {
			wantContains(t, string(shown), "a:echo", "talaria approvals allow "+h.awaitRequest(true).str("id"))
			wantLacks(t, string(shown), "hunter2")
		}
	})
}
