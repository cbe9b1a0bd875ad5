package proc

import (
	"maps"
	"runtime"
	"slices"
	"strings"
)

const onWindows = runtime.GOOS == "windows"

// SafeEnv returns the variables of environ that any program needs and that hold
// no credentials, followed by extra, whose values win.
func SafeEnv(environ []string, extra map[string]string) []string {
	return safeEnv(environ, extra, onWindows)
}

// safeEnv is SafeEnv with the system as a parameter, so that tests can check both behaviors
// anywhere.
func safeEnv(environ []string, extra map[string]string, windows bool) []string {
	env := []string{} // To os/exec, nil would mean "inherit everything".
	for _, entry := range environ {
		if name, value, ok := strings.Cut(entry, "="); ok && inherited(name, windows) {
			env = setEnv(env, name, value, windows)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		env = setEnv(env, name, extra[name], windows)
	}
	return env
}

// inherited reports whether a child gets a variable without the config naming it.
func inherited(name string, windows bool) bool {
	if windows {
		name = strings.ToUpper(name)
	}
	switch name {
	case "PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR":
		return true
	case "ALLUSERSPROFILE", "APPDATA", "COMMONPROGRAMFILES", "COMMONPROGRAMFILES(X86)",
		"COMMONPROGRAMW6432", "COMPUTERNAME", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA",
		"NUMBER_OF_PROCESSORS", "OS", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMDATA",
		"PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "PUBLIC", "SYSTEMDRIVE", "SYSTEMROOT",
		"TEMP", "TMP", "USERDOMAIN", "USERNAME", "USERPROFILE", "WINDIR":
		return windows
	}
	return strings.HasPrefix(name, "XDG_")
}

// defines reports whether a NAME=value entry is for name. Windows ignores the case of names.
func defines(entry, name string, windows bool) bool {
	key, _, _ := strings.Cut(entry, "=")
	return key == name || windows && strings.EqualFold(key, name)
}

// getEnv returns the last value of name, which is the one that os/exec passes on.
func getEnv(env []string, name string, windows bool) string {
	for _, entry := range slices.Backward(env) {
		if defines(entry, name, windows) {
			_, value, _ := strings.Cut(entry, "=")
			return value
		}
	}
	return ""
}

// setEnv returns env with name set to value. It modifies env.
func setEnv(env []string, name, value string, windows bool) []string {
	env = slices.DeleteFunc(env, func(entry string) bool { return defines(entry, name, windows) })
	return append(env, name+"="+value)
}
