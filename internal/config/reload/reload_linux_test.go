package reload

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"
)

func TestLinksAreFollowed(t *testing.T) {
	inRig(t, usual(), func(r *rig) {
		point := func(target string) {
			r.must(os.Symlink(target, r.path("link")))
			r.must(os.Rename(r.path("link"), r.path("config.yaml")))
		}
		r.write("first", second)
		point("first")
		r.after(enough).want("two-1", "")
		r.write("first", withoutFilter)
		r.after(enough).want("one-0", "")
		point("later")
		r.after(enough).want("", "has vanished")
		r.write("later", second)
		r.after(enough).want("two-1", "")
	})
}

func TestAFileThatIsOpenForWritingHasNotSettled(t *testing.T) {
	inRig(t, usual(), func(r *rig) {
		file, err := os.Create(r.path("config.yaml"))
		r.must(err)
		defer file.Close()
		_, err = file.WriteString(withoutFilter)
		r.must(err)
		r.after(openWriterTimeout/2).want("", "")
		if _, err := r.Reload(r.Context()); !errors.Is(err, errStillChanging) {
			r.Errorf("a request gave %v", err)
		}
		r.want("", "still being written")

		_, err = file.WriteString(filter + "    timeout: 5\n")
		r.must(err)
		r.after(openWriterTimeout-time.Second).want("", "")
		r.after(2*time.Second).want("one-1", "")
	})
}

func TestAPipeIsNeverOpened(t *testing.T) {
	inRig(t, usual(), func(r *rig) {
		r.must(syscall.Mkfifo(r.path(".env"), 0o600))
		r.after(enough).want("", ".env: is a pipe")
	})
}
