package reload

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

const (
	withoutFilter = "mcp_servers:\n  a:\n    command: one\n"
	filter        = "    tools: {exclude: delete}\n"
	second        = "mcp_servers:\n  a:\n    command: two\n" + filter
	// enough is how long a finished change may take to be applied.
	enough = settleTime + 2*pollInterval
)

// A rig watches a home, and records what is applied.
type rig struct {
	*testing.T
	*Watcher[string]
	dir string

	mu        sync.Mutex // guards what follows
	applied   []string
	refusals  []string
	afterLoad func()
}

func inRig(t *testing.T, files map[string]string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, dir: filepath.Join(t.TempDir(), "home")}
		for name, text := range files {
			r.write(name, text)
		}
		running, err := r.load()
		r.must(err)
		r.Watcher = Watch(running, Options[string]{Load: r.load, Apply: r.apply, OnResult: r.judged})
		defer r.Close()
		r.after(enough).want("", "")
		test(r)
	})
}

func usual() map[string]string { return map[string]string{"config.yaml": withoutFilter + filter} }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	r.must(os.MkdirAll(r.dir, 0o700))
	r.must(os.WriteFile(r.path(name), []byte(text), 0o600))
}

func (r *rig) load() (*config.Config, error) {
	cfg, err := config.Load(config.Home{Dir: r.dir}, "", nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.afterLoad != nil {
		r.afterLoad()
		r.afterLoad = nil
	}
	return cfg, err
}

func (r *rig) apply(cfg *config.Config) (string, error) {
	summary := "nothing"
	if s := cfg.Server("a"); s != nil {
		summary = fmt.Sprintf("%s-%d", s.Connection.Command, len(s.Tools.Exclude))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.applied = append(r.applied, summary)
	return summary, nil
}

func (r *rig) judged(refusal error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if refusal != nil {
		r.refusals = append(r.refusals, refusal.Error())
	}
}

func (r *rig) after(d time.Duration) *rig {
	time.Sleep(d)
	synctest.Wait()
	return r
}

// want checks what was applied since last time, and that there was one refusal or none.
func (r *rig) want(applied, refusal string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.applied, " "); got != applied {
		r.Errorf("applied %q, want %q", got, applied)
	}
	if len(r.refusals) != min(len(refusal), 1) || refusal != "" && !strings.Contains(r.refusals[0], refusal) {
		r.Errorf("refusals %q, want %q", r.refusals, refusal)
	}
	r.applied, r.refusals = nil, nil
}

func TestEveryWayOfSavingIsAppliedOnce(t *testing.T) {
	for name, save := range map[string]func(*rig){
		"in place": func(r *rig) { r.write("config.yaml", second) },
		"by rename": func(r *rig) {
			r.write("new", second)
			r.must(os.Rename(r.path("new"), r.path("config.yaml")))
		},
		"moving the old file away first": func(r *rig) {
			r.must(os.Rename(r.path("config.yaml"), r.path("config.yaml~")))
			r.after(settleTime/2).write("config.yaml", second)
		},
		"keeping the size and time": func(r *rig) {
			info, err := os.Stat(r.path("config.yaml"))
			r.must(err)
			r.write("config.yaml", second)
			r.must(os.Chtimes(r.path("config.yaml"), info.ModTime(), info.ModTime()))
		},
		"slowly, through states that lack the filter": func(r *rig) {
			for n := range len(second) + 1 {
				r.after(settleTime*3/4).write("config.yaml", second[:n])
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, usual(), func(r *rig) {
				save(r)
				r.after(settleTime-time.Millisecond).want("", "")
				r.after(2*pollInterval+time.Millisecond).want("two-1", "")
				r.after(time.Minute).want("", "")
			})
		})
	}
}

func TestFilesThatAppearLaterAreApplied(t *testing.T) {
	inRig(t, nil, func(r *rig) {
		r.write("config.yaml", "mcp_servers:\n  a:\n    command: ${NAME:-unset}\n")
		r.after(enough).want("unset-0", "")
		r.write(".env", "NAME=set\n")
		r.after(enough).want("set-0", "")
	})
}

func TestAChangeDuringTheReadingIsNotApplied(t *testing.T) {
	inRig(t, usual(), func(r *rig) {
		r.write("config.yaml", withoutFilter)
		r.mu.Lock()
		r.afterLoad = func() { r.write("config.yaml", second) }
		r.mu.Unlock()
		r.after(2*enough).want("two-1", "")
	})
}

func TestAccidentsKeepTheRunningConfig(t *testing.T) {
	for name, c := range map[string]struct {
		accident func(*rig)
		refusal  string
		ifAsked  string // what a request applies all the same
	}{
		"broken":        {func(r *rig) { r.write("config.yaml", "mcp_servers: [\n") }, "config.yaml:", ""},
		"vanished":      {func(r *rig) { r.must(os.Remove(r.path("config.yaml"))) }, "config.yaml: has vanished", ""},
		"vanished .env": {func(r *rig) { r.must(os.Remove(r.path(".env"))) }, ".env: has vanished", ""},
		"emptied":       {func(r *rig) { r.write("config.yaml", "") }, "config.yaml: has become empty", "nothing"},
		"emptied .env":  {func(r *rig) { r.write(".env", "") }, ".env: has become empty", "one-1"},
	} {
		t.Run(name, func(t *testing.T) {
			files := usual()
			files[".env"] = "A=1\n"
			inRig(t, files, func(r *rig) {
				c.accident(r)
				r.after(time.Minute).want("", c.refusal)
				applied, err := r.Reload(r.Context())
				if applied != c.ifAsked || (err == nil) != (c.ifAsked != "") {
					r.Errorf("a request gave %q, %v", applied, err)
				} else if err != nil {
					r.want("", c.refusal)
				} else {
					r.want(c.ifAsked, "")
				}
				r.write(".env", "A=1\n")
				r.write("config.yaml", second)
				r.after(enough).want("two-1", "")
			})
		})
	}
}

func TestARequestAppliesAtOnceAndTheWatcherDoesNotRepeatIt(t *testing.T) {
	inRig(t, usual(), func(r *rig) {
		r.write("config.yaml", second)
		start := time.Now()
		if applied, err := r.Reload(r.Context()); applied != "two-1" || err != nil || time.Since(start) != requestSettleTime {
			r.Errorf("got %q, %v after %v", applied, err, time.Since(start))
		}
		r.after(time.Minute).want("two-1", "")
		r.Close()
		if _, err := r.Reload(r.Context()); err == nil {
			r.Error("a closed watcher reloaded")
		}
	})
}

func TestAChangeBeforeTheWatchBeganIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, dir: t.TempDir()}
		r.write("config.yaml", withoutFilter)
		running, err := r.load()
		r.must(err)
		r.write("config.yaml", withoutFilter+filter)
		defer Watch(running, Options[string]{Load: r.load, Apply: r.apply, OnResult: r.judged}).Close()
		r.after(enough).want("one-1", "")
	})
}
