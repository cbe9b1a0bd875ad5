package approval

import (
	"context"
	"fmt"
	"html"
	"log/slog"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// notificationInterval is the least time between two notifications, so that a burst of calls raises one.
	notificationInterval = 5 * time.Second
	// notificationTimeout limits the program that shows a notification.
	notificationTimeout = 5 * time.Second

	notificationTitle = "Talaria: a call waits for your approval"

	// windowsToast is a PowerShell script. It reads its texts from variables, so they are never run.
	// Windows shows only the toasts of an installed application, so it uses PowerShell's id.
	windowsToast = `$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime];` +
		`$toast = $manager::GetTemplateContent('ToastText02');` +
		`$lines = $toast.GetElementsByTagName('text');` +
		`$lines.Item(0).InnerText = $env:TALARIA_TITLE; $lines.Item(1).InnerText = $env:TALARIA_BODY;` +
		`$manager::CreateToastNotifier('{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe').Show($toast)`
)

// A Desktop raises notifications on the user's desktop. It is safe for concurrent use, and must be closed.
type Desktop struct {
	Logger *slog.Logger

	mu      sync.Mutex // guards last
	last    time.Time
	showing sync.WaitGroup
}

// Notify shows that a request waits, and the command that allows it. It does nothing if getenv shows no
// desktop, and never blocks. The notification has no arguments in it, since a locked screen may show it.
func (d *Desktop) Notify(r *store.Request, allowCommand string, environ []string, getenv func(string) string) {
	body := fmt.Sprintf("The tool %s is called by %s. See the call with talaria approvals list, and allow it with: %s",
		redact.OneLine(r.Server+":"+r.Tool, 120), Origin(r), allowCommand)
	words, variables := notifyCommand(runtime.GOOS, getenv, body)
	d.mu.Lock()
	defer d.mu.Unlock()
	if words == nil || time.Since(d.last) < notificationInterval {
		return
	}
	d.last = time.Now()
	d.showing.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), notificationTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
		cmd.Env = slices.Concat(environ, variables)
		if err := cmd.Run(); err != nil {
			d.Logger.Warn("no notification was shown for a waiting call; talaria.notifications: false turns them off", "program", words[0], "error", err)
		}
	})
}

// Close waits for the programs that show notifications.
func (d *Desktop) Close() { d.showing.Wait() }

// notifyCommand returns the command that shows a notification and the variables that it needs, or nil if
// there is no desktop. getenv may know variables that the process lacks, because editors often start
// programs with few.
func notifyCommand(goos string, getenv func(string) string, body string) (words, variables []string) {
	switch {
	case getenv("SSH_CONNECTION")+getenv("SSH_CLIENT")+getenv("SSH_TTY") != "":
		return nil, nil
	case goos == "darwin":
		return []string{
			"/usr/bin/osascript", "-e", "on run texts", "-e", "display notification (item 2 of texts) with title (item 1 of texts)",
			"-e", "end run", notificationTitle, body,
		}, nil
	case goos == "windows":
		return []string{"powershell.exe", "-NoProfile", "-NonInteractive", "-Command", windowsToast},
			[]string{"TALARIA_TITLE=" + notificationTitle, "TALARIA_BODY=" + body}
	case getenv("DISPLAY")+getenv("WAYLAND_DISPLAY") == "":
		return nil, nil
	}
	for _, name := range []string{"DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"} {
		if value := getenv(name); value != "" {
			variables = append(variables, name+"="+value)
		}
	}
	// notify-send reads backslash escapes in the body, and the desktop then reads markup.
	escaped := strings.ReplaceAll(html.EscapeString(body), `\`, `\\`)
	return []string{"notify-send", "--app-name=Talaria", "--", notificationTitle, escaped}, variables
}
