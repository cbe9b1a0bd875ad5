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

// An expansion is the size of a document with its references inlined.
type expansion struct {
	bytes      int
	references int // How many references are inlined.
}

// measure returns the size of what simplify would build. It stops as soon as that exceeds budget.
func (w *walker) measure(budget int) expansion {
	var total expansion
	var visit func(v *jsonValue, depth int)
	visit = func(v *jsonValue, depth int) {
		s := w.doc.source(v)
		if depth > maxDepth {
			total.bytes += nodeBytes + s.outline.size()
			return
		}
		total.bytes += s.bytes
		for _, subschemas := range [...][]*jsonValue{s.items, s.properties, {s.additional}, s.allOf, s.anyOf, s.oneOf} {
			for _, subschema := range subschemas {
				if total.bytes > budget {
					return
				}
				if subschema != nil {
					visit(subschema, depth+1)
				}
			}
		}
		if s.reference == nil {
			return
		}
		if !w.enter(s.reference) {
			total.bytes += nodeBytes + w.doc.source(s.reference).outline.size()
			return
		}
		total.references++
		visit(s.reference, depth+1)
		w.leave()
	}
	visit(w.doc.root, 0)
	return total
}
