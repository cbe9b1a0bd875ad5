package packages

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const maxVersionBytes = 255

var (
	// npmVersion follows Semantic Versioning. Its groups are the release and the prerelease.
	npmVersion = regexp.MustCompile(`^(\d+\.\d+\.\d+)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?$`)
	// pypiVersion follows PEP 440. Its groups are the epoch, the release, the kind and number of a
	// prerelease, and the numbers of a post-release and of a development release.
	pypiVersion = regexp.MustCompile(`^(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[.-]?(a|b|rc|alpha|beta)\.?(\d*))?(?:[.-]?post(\d+))?(?:[.-]?dev(\d+))?(?:\+[0-9a-z.]+)?$`)
)

// IsVersion reports whether text is one exact version, and not a range, a tag or a file.
func (e Ecosystem) IsVersion(text string) bool {
	if len(text) > maxVersionBytes || archive.MatchString(text) {
		return false
	}
	return e == NPM && npmVersion.MatchString(text) || e == PyPI && pypiVersion.MatchString(text)
}

// IsNewer reports whether version a comes after version b. Both must pass [Ecosystem.IsVersion].
func (e Ecosystem) IsNewer(a, b string) bool {
	return slices.CompareFunc(e.sortKey(a), e.sortKey(b), func(a, b []string) int { return slices.CompareFunc(a, b, compareParts) }) > 0
}

// sortKey returns a version's segments in order of weight, each split into its parts.
func (e Ecosystem) sortKey(version string) [][]string {
	const last = "~" // sorts after every number and word
	if e == NPM {
		m := npmVersion.FindStringSubmatch(version)
		return [][]string{strings.Split(m[1], "."), strings.Split(cmp.Or(m[2], last), ".")}
	}
	m := pypiVersion.FindStringSubmatch(version)
	epoch, release, kind, number, post, dev := m[1], strings.Split(m[2], "."), m[3], m[4], m[5], m[6]
	for len(release) > 1 && strings.Trim(release[len(release)-1], "0") == "" {
		release = release[:len(release)-1] // 1.0 and 1.0.0 are the same version.
	}
	prerelease := []string{last}
	if kind != "" {
		prerelease = []string{kind[:1], number}
	} else if dev != "" && post == "" {
		prerelease = nil // 1.0.dev1 comes before 1.0a1.
	}
	return [][]string{{epoch}, release, prerelease, strings.Fields(post), {cmp.Or(dev, last)}}
}

// compareParts orders numbers of any length by value, and before words.
func compareParts(a, b string) int {
	aIsNumber, bIsNumber := strings.Trim(a, "0123456789") == "", strings.Trim(b, "0123456789") == ""
	switch {
	case aIsNumber && bIsNumber:
		a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	case aIsNumber:
		return -1
	case bIsNumber:
		return 1
	}
	return cmp.Compare(a, b)
}
