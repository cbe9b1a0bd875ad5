package schema

import "slices"

// A walker visits a document as if its references were inlined, up to a limit.
// Its two walks, measure and simplify, must visit the same schemas, because
// simplify has no budget of its own.
type walker struct {
	doc *document
	// maxReferences is how many references may be inlined within one another.
	maxReferences int
	// open holds the root, and then the target of each reference that is being inlined.
	open []*jsonValue
}

func newWalker(doc *document, maxReferences int) *walker {
	return &walker{doc: doc, maxReferences: maxReferences, open: []*jsonValue{doc.root}}
}

// isRecursive reports whether the walk is already inside target.
func (w *walker) isRecursive(target *jsonValue) bool { return slices.Contains(w.open, target) }

// enter starts to inline target, and reports whether that is allowed. If it is, the caller must call leave.
func (w *walker) enter(target *jsonValue) bool {
	if len(w.open) > w.maxReferences || w.isRecursive(target) {
		return false
	}
	w.open = append(w.open, target)
	return true
}

func (w *walker) leave() { w.open = w.open[:len(w.open)-1] }

// A measurement is a walk that builds nothing. It finds out whether simplify is worth running.
type measurement struct {
	*walker
	// budget is how many more bytes simplify may build. The walk stops once it is negative.
	budget int
	// inlined counts the references that were inlined.
	inlined int
}

// measure returns how many references simplify would inline. It reports false if
// simplify would build more than budget bytes, or if the result can't fit in maxOutputBytes.
func (w *walker) measure(budget int) (inlined int, ok bool) {
	m := &measurement{walker: w, budget: budget}
	leastOutput := m.visit(w.doc.root, 0)
	return m.inlined, m.budget >= 0 && leastOutput <= maxOutputBytes
}

// visit charges the schema at v to the budget, and returns a low estimate of its
// repaired size. The estimate counts only types and the names of properties. Of
// schemas that are merged, it counts the largest, because the others may repeat it.
func (m *measurement) visit(v *jsonValue, depth int) int {
	if v == nil || m.budget < 0 {
		return 0
	}
	s := m.doc.source(v)
	if depth > maxDepth {
		return m.visitOutline(s)
	}
	m.budget -= s.bytes
	size := s.typeBytes() + m.visitLargest(s.items, depth)
	for _, property := range s.properties {
		size += min(len(property.name), maxNameLength) + len(`"":{}`) + m.visit(property, depth+1)
	}
	m.visit(s.additional, depth+1) // This adds nothing to the estimate, because some dialects drop it.
	return max(size, m.visitReference(s.reference, depth),
		m.visitLargest(s.allOf, depth), m.visitLargest(s.anyOf, depth), m.visitLargest(s.oneOf, depth))
}

// visitLargest visits subschemas of a schema at the given depth, and returns the largest estimate.
func (m *measurement) visitLargest(subschemas []*jsonValue, depth int) int {
	largest := 0
	for _, subschema := range subschemas {
		largest = max(largest, m.visit(subschema, depth+1))
	}
	return largest
}

// visitReference visits the target of a reference, or only its outline if it can't be inlined
// here.
func (m *measurement) visitReference(target *jsonValue, depth int) int {
	if target == nil {
		return 0
	}
	if !m.enter(target) {
		return m.visitOutline(m.doc.source(target))
	}
	defer m.leave()
	m.inlined++
	return m.visit(target, depth+1)
}

// visitOutline charges for a schema of which only the type and description are kept.
func (m *measurement) visitOutline(s *source) int {
	m.budget -= nodeBytes + s.outline.size()
	return s.typeBytes()
}

// typeBytes returns the length of the keyword type, or zero if the schema does not have exactly one type.
func (s *source) typeBytes() int {
	if len(s.types) != 1 {
		return 0
	}
	return len(`"type":""`) + len(s.types[0])
}
