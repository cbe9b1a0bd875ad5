// This module updates the parts of the document that have [data-region] from a fresh copy of the page.

// keyOf identifies a node among its siblings: an element by its id, an option by its value, and text
// by the element before it. Siblings with equal keys are paired in order, so a list's items need ids.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    return `${node.nodeName} after ${node.previousElementSibling ? keyOf(node.previousElementSibling) : ''}`;
  }
  return `${node.nodeName}#${node.getAttribute(node.nodeName === 'OPTION' ? 'value' : 'id') ?? ''}`;
}

// The script sets these attributes, so a fresh page does not remove them.
const scriptAttributes = new Set(['aria-busy', 'aria-disabled', 'tabindex']);

// morph changes the node old until it matches fresh. It reuses nodes with the same key, which keeps
// the focus, the selection and typed text.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else if (!scriptAttributes.has(name)) old.removeAttribute(name);
  }
  const chosen = old.selectedOptions?.[0];
  const reusable = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map(child => [reusable.get(keyOf(child))?.shift(), child]);
  for (const node of [...reusable.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
  if (chosen?.isConnected) chosen.selected = true;
}

// openDetails says, for each <details> that has ever been open, whether it was open when it was last
// in the document.
const openDetails = new Map();

// detailsKey identifies a <details> by its id, or else by its summary and the nearest id around it.
const detailsKey = details => details.id || `${details.closest('[id]').id} ${details.firstElementChild?.textContent}`;

function rememberDetails() {
  for (const details of document.querySelectorAll('[data-region] details')) {
    const key = detailsKey(details);
    if (details.open || openDetails.has(key)) openDetails.set(key, details.open);
  }
}

// keepFocus calls change, and then restores the focus if change has moved its element. If the element
// is gone, the focus goes to the row that followed it. It never goes to that row's button, which one
// more key would press.
function keepFocus(change) {
  const focused = document.activeElement;
  const row = focused.closest('main [id]:is(li, tr, section)');
  const neighbours = [row, row?.nextElementSibling, row?.previousElementSibling, document.getElementById('main')];
  change();
  if (document.activeElement === focused) return;
  const target = focused.isConnected ? focused : neighbours.find(element => element?.isConnected);
  if (target !== focused) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

// patch updates each region that page has too.
export function patch(page) {
  rememberDetails();
  for (const details of page.querySelectorAll('[data-region] details')) {
    details.open = openDetails.get(detailsKey(details)) ?? details.open;
  }
  keepFocus(() => {
    for (const old of document.querySelectorAll('[data-region]')) {
      const fresh = page.getElementById(old.id);
      if (fresh) morph(old, fresh);
    }
  });
  rememberDetails();
}

rememberDetails();
