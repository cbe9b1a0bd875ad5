package packages

import (
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	// Each result is the package, and its argument at version 9.9.9.
	for line, want := range map[string]string{
		"npx -y @a/b@1.2.3 --package=c":                "@a/b@1.2.3 @a/b@9.9.9",
		"npx b@^1.2.3":                                 "b b@9.9.9",
		"npx --package=b@latest run":                   "b --package=b@9.9.9",
		`cmd /c C:\node\NPX.cmd -p b@1.0.0 run`:        "b@1.0.0 b@9.9.9",
		"uvx --python 3.12 b[cli]==1.0":                "b@1.0 b[cli]==9.9.9",
		"uvx b@latest":                                 "b b@9.9.9",
		"uv tool run --from b>=1 run":                  "b b==9.9.9",
		"uvx --with other==1 b@2026.1.2":               "b@2026.1.2 b@9.9.9",
		"npx -p a -p b run":                            "",
		"npx --unknown value b":                        "",
		"npx github:a/b":                               "",
		"npx a@npm:b":                                  "",
		"npx server.tgz":                               "",
		"npx -p":                                       "",
		"uvx --from git+https://example.test/b server": "",
		"node b@1.0.0":                                 "",
	} {
		words, got := strings.Fields(line), ""
		if use, err := Find(words[0], words[1:], nil); err == nil {
			got = use.String() + " " + use.Argument("9.9.9")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestVersionOrder(t *testing.T) {
	for ecosystem, ascending := range map[Ecosystem]string{
		NPM:  "1.0.0-2 1.0.0-alpha 1.0.0-alpha.1 1.0.0-alpha.beta 1.0.0-beta.2 1.0.0-beta.11 1.0.0 1.9.0+b 1.10.0 99999999999999999999.0.0",
		PyPI: "1.0.dev1 1.0a1.dev2 1.0a1 1.0b2 1.0rc1 1.0 1.0.post1.dev1 1.0.post1 1.0.1 1.10 2026.1.2 1!0.1",
	} {
		versions := strings.Fields(ascending)
		for i, a := range versions {
			for j, b := range versions {
				if got := ecosystem.IsNewer(a, b); got != (i > j) {
					t.Errorf("%s.IsNewer(%s, %s) = %t", ecosystem, a, b, got)
				}
			}
		}
	}
}
