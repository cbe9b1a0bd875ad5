package reload

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"
)

func TestLinksAreFollowed(t *testing.T) {
	withFixture(t, usual(), func(f *fixture) {
		point := func(target string) {
			f.must(os.Symlink(target, f.path("link")))
			f.must(os.Rename(f.path("link"), f.path("config.yaml")))
		}
		f.write("first", second)
		point("first")
		f.after(enough).want("two-1", "")
		f.write("first", withoutFilter)
		f.after(enough).want("one-0", "")
		point("later")
		f.after(enough).want("", "has vanished")
		f.write("later", second)
		f.after(enough).want("two-1", "")
	})
}

func TestAFileThatIsOpenForWritingHasNotSettled(t *testing.T) {
	withFixture(t, usual(), func(f *fixture) {
		file, err := os.Create(f.path("config.yaml"))
		f.must(err)
		defer file.Close()
		_, err = file.WriteString(withoutFilter)
		f.must(err)
		f.after(openWriterTimeout/2).want("", "")
		if _, err := f.Reload(f.Context()); !errors.Is(err, errStillChanging) {
			f.Errorf("a request gave %v", err)
		}
		f.want("", "still being written")

		_, err = file.WriteString(filter + "    timeout: 5\n")
		f.must(err)
		f.after(openWriterTimeout-time.Second).want("", "")
		f.after(2*time.Second).want("one-1", "")
	})
}

func TestAPipeIsNeverOpened(t *testing.T) {
	withFixture(t, usual(), func(f *fixture) {
		f.must(syscall.Mkfifo(f.path(".env"), 0o600))
		f.after(enough).want("", ".env: is a pipe")
	})
}
