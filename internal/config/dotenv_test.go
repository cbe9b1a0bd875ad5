package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestDotenv(t *testing.T) {
	for _, tt := range []struct {
		text     string
		want     environment
		badLines []int
	}{
		{"# note\n\n  export A = b c  # why\n'B'=x#y\nC=\nD= # none", environment{"A": "b c", "B": "x#y", "C": "", "D": ""}, nil},
		{`A="x\ty\"\\ # \q" # why` + "\n" + `B='x\n\'\\'`, environment{"A": "x\ty\"\\ # \\q", "B": `x\n'\`}, nil},
		{"A=\"one\nB=two\"\nC='x\n\ny'\noops hunter2", environment{"A": "one\nB=two", "C": "x\n\ny"}, []int{6}},
		{"A=${S}\nS=file\nB='${S}' \nC=${N:-d}${N}$S", environment{"A": "shell", "S": "file", "B": "file", "C": "d$S"}, nil},
		{"A=\"hunter2\nB=\"b\"\nhunter2\n=hunter2\nC='x' hunter2\nD=d", environment{"B": "b", "D": "d"}, []int{1, 3, 4, 5}},
		{"A=1\nA=2\nB=a=b", environment{"A": "2", "B": "a=b"}, nil},
		{"A_TOKEN=hunter2\u200b\nB=é\nC=\uFFFD", environment{"A_TOKEN": "hunter2", "B": "é"}, []int{1, 3}},
		{"A=" + strings.Repeat("x", 2000) + "\nB=" + strings.Repeat("${A}", 2000) + "\nA=a", environment{"A": "a"}, []int{2}},
	} {
		got, problems := parseDotenv(".env", tt.text, environment{"S": "shell"})
		same(t, tt.want, got)
		var lines []int
		for _, p := range problems {
			lines = append(lines, p.Line)
		}
		same(t, tt.badLines, lines)
		if said := fmt.Sprint(problems); strings.Contains(said, "hunter2") {
			t.Errorf("a value is quoted: %s", said)
		}
	}
}

// Windows PowerShell's >> appends UTF-16 to a UTF-8 file. Skipping the line would lose a restriction.
func TestDotenvWithAppendedUTF16IsRead(t *testing.T) {
	appended := strings.Join(strings.Split("HERMES_SAFE_MODE=1\r\n", ""), "\x00") + "\x00"
	same(t, true, load(t, oneServer("command: x"), "A=1\n"+appended).SafeMode)
}
