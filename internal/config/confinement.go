package config

import (
	"slices"
	"strings"
	"sync"
)

// This file recognizes unknown keys that ask to confine a server, such as allow_paths and container.
// Talaria enforces only its own key, sandbox, so a server that has one of these stays off.

// A confinementKind says which values of a key ask for confinement.
type confinementKind int

const (
	confinesUnlessFalse confinementKind = iota + 1 // a switch, such as container
	confinesUnlessTrue                             // a permission, such as allow_paths, which is strictest when it is empty
	confinesUnlessEmpty                            // a prohibition, such as deny_paths; false counts as empty
)

type confinementKey struct {
	name string
	kind confinementKind
}

// confinementKeys lists the keys without case or punctuation, which [Suggest] ignores.
var confinementKeys = sync.OnceValue(func() (keys []confinementKey) {
	add := func(kind confinementKind, starts, ends string) {
		for start := range strings.SplitSeq(starts, " ") {
			for end := range strings.SplitSeq(ends, " ") {
				keys = append(keys, confinementKey{start + end, kind})
			}
		}
	}
	const (
		places    = "path paths dir dirs directory directories folder folders files roots"
		addresses = "host hosts domain domains urls ips ports"
		resources = "network net internet egress filesystem fs"
		targets   = places + " " + addresses + " " + resources + " commands exec env read write writes readpaths writepaths"
	)
	add(confinesUnlessFalse, "sandbox sandboxed sandboxing container containerized containerize docker podman jail chroot firejail "+
		"bubblewrap bwrap seccomp landlock apparmor confine confined confinement isolate isolated isolation", "")
	add(confinesUnlessFalse, "sandbox container docker", "enabled mode image profile policy config options")
	add(confinesUnlessFalse, "use enable runin", "sandbox container docker")
	add(confinesUnlessTrue, resources+" networking permission permissions permissionprofile", "")
	add(confinesUnlessTrue, "allow allowed permit permitted only", targets)
	add(confinesUnlessTrue, "read write readable writable writeable readonly trusted safe", places)
	add(confinesUnlessTrue, places+" "+addresses+" "+resources, "allow allowed allowlist whitelist access policy permissions")
	add(confinesUnlessTrue, resources, "mode enabled")
	add(confinesUnlessEmpty, "readonly readonlymode readonlyfs offline restricted restrictions restrictto roots mounts volumes runas capdrop", "")
	add(confinesUnlessEmpty, "deny denied disallow disallowed block blocked forbid forbidden exclude excluded restrict restricted restrictto disable no", targets)
	add(confinesUnlessEmpty, places+" "+addresses+" "+resources, "deny denylist blocklist blacklist disabled isolation")
	return keys
})

// confinementKindOf returns the kind of the key that key is, or is a misspelling of, or else 0.
func confinementKindOf(key string) confinementKind {
	word, keys := normalizeWord(key), confinementKeys()
	i := slices.IndexFunc(keys, func(k confinementKey) bool { return k.name == word })
	// A key that ends in "tools" is a filter, and not a misspelling of one that ends in "roots".
	if i < 0 && !strings.HasSuffix(word, "tools") {
		// Short names are too near to ordinary words to allow for a typo: compare jail and mail.
		// So are words that lack a prefix: compare no_directory and directory.
		i = slices.IndexFunc(keys, func(k confinementKey) bool {
			typos := min(2, (len(k.name)-5)/2)
			return typos > 0 && !strings.HasSuffix(k.name[2:], word) && editDistance([]rune(word), []rune(k.name), typos) <= typos
		})
	}
	if i < 0 {
		return 0
	}
	return keys[i].kind
}

// AsksForConfinement reports whether a key that Talaria does not know asks to confine a server.
// text is the key's value if that is a scalar, and empty is true if the value has no content.
func AsksForConfinement(key, text string, empty bool) bool {
	on, isBool := ParseBool(text)
	off := isBool && !on
	switch confinementKindOf(key) {
	case confinesUnlessFalse:
		return !off
	case confinesUnlessTrue:
		return !on
	case confinesUnlessEmpty:
		return !off && !empty
	default:
		return false
	}
}

func (f field) asksForConfinement() bool {
	return AsksForConfinement(f.key, f.text, f.text == "" && len(f.children) == 0 || f.kind == null)
}

// findConfinement returns f, or the first key at any depth below it, if that asks for confinement.
func findConfinement(f field) (field, bool) {
	if f.asksForConfinement() {
		return f, true
	}
	if inWordList(normalizeWord(f.key), "meta metadata labels tags annotations notes info docs links source") {
		return field{}, false // These only describe the server.
	}
	if f.looksLikeMapping() {
		f = f.decoded()
	}
	for _, child := range f.children {
		child.path = joinPath(f.path, printableKey(child.key))
		if found, ok := findConfinement(child); ok {
			return found, true
		}
	}
	return field{}, false
}

const sandboxHint = "under the server's name, write sandbox: true, or a sandbox: block with read, write and network (docs/sandbox.md)"

// reportConfinement reports that f asks for confinement.
func (s *sectionReader) reportConfinement(f field) {
	s.report(Error, f.line, f.path+" asks to confine the server, and is not a key that Talaria enforces there", sandboxHint)
}

// isMisplacedConfinement reports whether f, a key that is level with the servers' names, asks for
// confinement and is not a server that has a name such as docker.
func isMisplacedConfinement(f field) bool {
	return f.kind != null && !f.has(strings.Fields(serverKeys)...) && f.asksForConfinement()
}

// isConfinementAtTop is like [isMisplacedConfinement], for a top-level key. It recognizes only a few
// keys, because Hermes has top-level keys such as network and command_allowlist.
func isConfinementAtTop(f field) bool {
	known := strings.Fields("sandbox allow_paths allowed_paths allowed_directories deny_paths denied_paths allow_hosts")
	return f.kind != mapping && f.kind != null && !inWordList(f.key, httpKeys) && Suggest(f.key, known) != "" && f.asksForConfinement()
}
