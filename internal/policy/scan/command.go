package scan

import (
	"slices"
	"strings"
)

// The lists that commands are checked against, each separated by spaces. A network or persistence
// word matches anywhere in a command, but not as part of a longer name. A final * also matches
// names that begin with the word.
const (
	shells   = "bash sh zsh dash fish ksh ash csh tcsh cmd powershell pwsh"
	wrappers = "env nice nohup setsid sudo doas timeout stdbuf time exec command busybox xargs ionice wsl"

	networkWords = "curl wget nc ncat netcat socat /dev/tcp/ /dev/udp/ invoke-webrequest invoke-restmethod iwr irm " +
		"system.net.webclient net.webclient start-bitstransfer bitsadmin certutil"
	persistenceWords = "authorized_keys* .ssh/ /etc/ssh sshd sshd_config /etc/pam.d pam_* sudoers* /etc/cron* /var/spool/cron* " +
		"crontab /etc/rc.local /etc/systemd .config/systemd .bashrc .bash_profile .bash_login .profile .zshrc .zprofile .zshenv " +
		"launchagents launchdaemons schtasks currentversion/run*"
	// The SSH key, its comment and the IP addresses of an attack campaign against Hermes, as Hermes
	// lists them.
	indicatorWords = "aaaac3nzac1lzdi1nte5aaaaicboh1odc4dnso1m5mj4yfekrqebafh hermes-0day 60.165.167. 118.182.244.156 61.178.123.196"
)

// Command scans a server's command and its arguments. Any command is checked for the indicators of
// known attacks. One that runs a shell is also checked for network access and for changes to SSH,
// sudo and start-up files.
func (s *Scanner) Command(words []string) []Finding {
	line := strings.ToValidUTF8(strings.Join(words, " "), "\ufffd")
	var found []Finding
	report := func(id, text string, at span) {
		if !slices.ContainsFunc(found, func(f Finding) bool { return f.Rule == id }) {
			found = append(found, s.ruleSet().ruleByID(id).finding("command", text, at))
		}
	}
	folded := foldCommand(line)
	for indicator := range strings.FieldsSeq(indicatorWords) {
		if i := strings.Index(folded, indicator); i >= 0 {
			report("known-attack", line, span{i, i + len(indicator)})
		}
	}
	if !runsShell(folded) {
		return found
	}
	// A shell reads c'u'rl and c\url as curl, and can decode its own script.
	readings := []string{line, strings.NewReplacer(`'`, "", `"`, "", `\`, "", "^", "", "`", "").Replace(line)}
	for _, d := range appendRuns(nil, line) {
		readings = append(readings, d.text)
	}
	for _, text := range readings {
		if at, ok := findName(foldCommand(text), networkWords); ok {
			report("shell-network", text, at)
		}
		if at, ok := findName(foldCommand(text), persistenceWords); ok {
			report("shell-persistence", text, at)
		}
	}
	return found
}

// foldCommand converts s to lower case and forward slashes. The length does not change, so offsets
// in the result are valid in s.
func foldCommand(s string) string {
	out := []byte(s)
	for i, c := range out {
		if isUpper(c) {
			out[i] |= 0x20
		} else if c == '\\' {
			out[i] = '/'
		}
	}
	return string(out)
}

// runsShell reports whether the program is a shell, or a wrapper that is given one.
func runsShell(line string) bool {
	wrapped := false
	fields := strings.Fields(line)
	for i, field := range fields {
		name := strings.TrimSuffix(strings.Trim(field[strings.LastIndexByte(field, '/')+1:], `"'`), ".exe")
		switch {
		case slices.Contains(strings.Fields(shells), name):
			return true
		case wrapped, slices.Contains(strings.Fields(wrappers), name):
			wrapped = true
		case i+1 < len(fields) && strings.Contains(fields[0], "/") && strings.IndexByte(fields[i+1], '/') > 0:
			// The path has a space in it, as in C:\Program Files.
		default:
			return false
		}
	}
	return false
}

// findName returns the position in s of the first of the space-separated names that occurs there as
// a whole name.
func findName(s, names string) (span, bool) {
	inName := func(i int) bool {
		return 0 <= i && i < len(s) && (isAlnum(s[i]) || strings.IndexByte("_.-", s[i]) >= 0)
	}
	for name := range strings.FieldsSeq(names) {
		name, isPrefix := strings.CutSuffix(name, "*")
		// A file name also matches next to a dot, dash or underscore, as in ".bashrc.bak".
		isFile := strings.ContainsAny(name, "./_") || isPrefix
		for from := 0; ; {
			i := strings.Index(s[from:], name)
			if i < 0 {
				break
			}
			start, end := from+i, from+i+len(name)
			begins := !isAlnum(name[0]) || !inName(start-1) || isFile && !isAlnum(s[start-1])
			ends := isPrefix || !inName(end) || !inName(end-1) || strings.HasPrefix(s[end:], ".exe") || isFile && !isAlnum(s[end])
			if begins && ends {
				return span{start, end}, true
			}
			from = end
		}
	}
	return span{}, false
}
