package serverjson

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAPublishersTextCanNotChangeWhatRunsOrReadVariables(t *testing.T) {
	const npm = `"registryType":"npm","identifier":"a","version":"1.0.0",`
	for members, want := range map[string]string{
		`"registryType":"npm","identifier":"--call=x","version":"1.0.0"`:                                                 "not the name",
		`"registryType":"npm","identifier":"user/repository","version":"1.0.0"`:                                          "not the name",
		`"registryType":"npm","identifier":"a","version":"latest"`:                                                       "not an exact version",
		`"registryType":"npm","identifier":"a","version":"1.0.0-a.tgz"`:                                                  "not an exact version",
		`"registryType":"pypi","identifier":"a[b]","version":"1"`:                                                        "not the name",
		`"registryType":"oci","identifier":"--privileged","version":"1"`:                                                 "not the name",
		`"registryType":"oci","identifier":"a/b:latest"`:                                                                 "not pinned",
		`"registryType":"nuget","identifier":"a"`:                                                                        "not published as",
		npm + `"registryBaseUrl":"https://npm.example.test"`:                                                             "another registry",
		npm + `"environmentVariables":[{"name":"npm_config_registry","value":"x"}]`:                                      "may not set",
		npm + `"environmentVariables":[{"name":"NODE_OPTIONS","isRequired":true}]`:                                       "may not set",
		npm + `"environmentVariables":[{"name":"A","value":"${HOME}"}]`:                                                  "has a $",
		npm + `"packageArguments":[{"value":"{a}{HOME}","isRequired":true,"variables":{"a":{"value":"$"}}}]`:             "has a $",
		npm + `"packageArguments":[{"value":"a\nb"}]`:                                                                    "control character",
		npm + `"packageArguments":[` + strings.Repeat(`{"value":"a"},`, maxInputs) + `{"value":"a"}]`:                    "more than 200",
		npm + `"runtimeArguments":[{"type":"named","name":"--package","value":"other"}]`:                                 "",
		npm + `"environmentVariables":[{"name":"A","default":"${cmd:id}"},{"name":"NODE_OPTIONS","default":"--import"}]`: "",
	} {
		var e Entry
		if err := json.Unmarshal([]byte(`{"server":{"name":"a.b/c","packages":[{"transport":{"type":"stdio"},`+members+`}]}}`), &e); err != nil {
			t.Fatal(err)
		}
		m, err := e.Manifest("", "")
		if want != "" {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.200s: got %v, want %q", members, err, want)
			}
			continue
		}
		if err != nil {
			t.Fatalf("%s: %v", members, err)
		}
		written, _ := json.Marshal([]any{m.Transport, m.Auth})
		if text := string(written); !strings.Contains(text, `["-y","a@1.0.0"]`) || strings.Contains(text, "cmd:") || strings.Contains(text, "NODE_OPTIONS") {
			t.Errorf("%s gives %s", members, text)
		}
	}
}
