package proc

import "slices"

// Shell returns a spec that has the system's shell run a command line as a person typed it.
func Shell(line string) Spec {
	if onWindows {
		return Spec{Command: "cmd", Args: cmdArgs(line)}
	}
	return Spec{Command: "/bin/sh", Args: []string{"-c", line}}
}

// cmdArgs returns the arguments that have Windows's cmd.exe run a command line as a person typed it.
func cmdArgs(line string) []string { return []string{"/s", "/c", line} }

// cmdCommandLine returns the command line for a program's arguments if [cmdArgs] made them. Go would
// put a backslash before each quote, which cmd.exe does not understand. With /s, cmd.exe removes the
// first and the last quote and leaves the rest unchanged.
func cmdCommandLine(args []string) (commandLine string, ok bool) {
	if len(args) != 3 || !slices.Equal(args, cmdArgs(args[2])) {
		return "", false
	}
	return `cmd.exe /s /c "` + args[2] + `"`, true
}
