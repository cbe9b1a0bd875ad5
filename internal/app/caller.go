package app

import (
	"os"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// ParentCaller returns the local user, acting through the program that started this process. All the
// processes that one editor starts have the same one.
func ParentCaller() registry.Caller { return localCaller(proc.Identity(os.Getppid())) }

// OwnCaller returns the local user, acting through this process, which has a model's conversation itself.
func OwnCaller() registry.Caller { return localCaller(proc.Identity(os.Getpid())) }

// ShellCaller returns the local user, acting through a command. All such commands have the same one, because
// the commands of one script or agent need not have one parent process.
func ShellCaller() registry.Caller { return localCaller("any shell") }

func localCaller(process string) registry.Caller {
	caller := registry.LocalUser()
	caller.Process = process
	return caller
}
