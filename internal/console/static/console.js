// The pages work without this script. It keeps them up to date and submits their forms
// without a reload, by fetching a fresh page and copying each [data-region] from it.
'use strict';

const pollInterval = 1500;
const noticeTimeout = 5000;
const typingPause = 150;
// After cards have moved, clicks on them are ignored for this long, so that a click that was meant
// for one waiting call or finding does not land on another.
const settleTime = 700;

// epoch grows with each filter or action, so that a response to an earlier request is discarded.
let epoch = 0;
let noticeTimer, typingTimer, settleTimer;

const byId = id => document.getElementById(id);

// load fetches a page and resolves to its document, or to null on failure. It lets XMLHttpRequest
// parse the HTML, so that this script never turns a string into markup.
function load(method, address, { body, poll } = {}) {
  return new Promise(resolve => {
    const request = new XMLHttpRequest();
    request.open(method, address);
    request.responseType = 'document';
    if (poll) {
      request.setRequestHeader('Talaria-Poll', '1');
      request.timeout = 30000;
    }
    request.onloadend = () => {
      const page = request.status < 500 ? request.response : null;
      byId('offline').hidden = request.status > 0 && request.status < 500;
      if (page?.body.hasAttribute('data-signed-out')) {
        location.assign(location.pathname + location.search);
      } else if (page) {
        localiseTimes(page);
      } else if (!poll && request.status > 0) {
        const text = `The gateway refused that, with status ${request.status}.`;
        showNotice(Object.assign(document.createElement('p'), { className: 'toast bad', textContent: text }));
      }
      resolve(page);
    };
    request.send(body);
  });
}

// localiseTimes rewrites each <time> in the browser's time zone and format.
function localiseTimes(page) {
  const today = new Date().toDateString();
  const clock = new Intl.DateTimeFormat([], { timeStyle: 'medium' });
  const calendar = new Intl.DateTimeFormat([], { dateStyle: 'medium', timeStyle: 'medium' });
  for (const time of page.querySelectorAll('time')) {
    const date = new Date(time.dateTime);
    time.textContent = (date.toDateString() === today ? clock : calendar).format(date);
  }
}

// morph changes the node old until it matches fresh. It reuses nodes with the same tag and id,
// which keeps the focus, the selection, typed text and open <details>.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === 'open' || name === 'aria-busy' || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const key = node => node.nodeName + '#' + (node.getAttribute?.('id') ?? '');
  const reusable = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map(child => [reusable.get(key(child))?.shift(), child]);
  for (const node of [...reusable.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

// patch updates each region of the current document from page.
function patch(page) {
  const places = () => new Map([...document.querySelectorAll('.request, .case')].map(card => [card.id, card.offsetTop]));
  const before = places();
  const focused = document.activeElement;
  for (const old of document.querySelectorAll('[data-region]')) {
    const fresh = page.getElementById(old.id);
    if (fresh) morph(old, fresh);
  }
  if (!focused.isConnected) byId('main').focus({ preventScroll: true });
  const after = places();
  if (after.size > 0 && [...before].some(([id, top]) => after.get(id) !== top)) {
    document.body.classList.add('settling');
    clearTimeout(settleTimer);
    settleTimer = setTimeout(() => document.body.classList.remove('settling'), settleTime);
  }
}

// showNotice replaces the current notice with toast, if there is one. A short success disappears by
// itself. A failure or a long notice stays until it is clicked or replaced.
function showNotice(toast) {
  clearTimeout(noticeTimer);
  byId('notice').replaceChildren(...(toast ? [toast] : []));
  if (toast && !toast.matches('.bad') && toast.textContent.length < 120) {
    noticeTimer = setTimeout(showNotice, noticeTimeout);
  }
}

// poll refreshes the page at intervals while it is visible.
async function poll() {
  if (!document.hidden) {
    const asked = epoch;
    const address = document.body.hasAttribute('data-live') ? location.href : 'pulse' + location.search;
    const page = await load('GET', address, { poll: true });
    if (page && asked === epoch) patch(page);
  }
  setTimeout(poll, pollInterval);
}

// filter applies a search form, and puts its values in the address bar.
async function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, '', form.getAttribute('action') + (query.size ? '?' + query : ''));
  const asked = ++epoch;
  const page = await load('GET', location.href);
  if (page && asked === epoch) patch(page);
}

// send submits a form in the background, and shows the outcome.
async function send(form, submitter) {
  const settling = form.closest('.settling :is(.request, .case)');
  if (settling || form.hasAttribute('aria-busy')) return;
  const isTry = form.hasAttribute('data-try');
  const busy = isTry ? [form, byId('result')] : [form];
  const from = location.href;
  busy.forEach(element => element.setAttribute('aria-busy', 'true'));
  const page = await load('POST', form.action, { body: new URLSearchParams(new FormData(form, submitter)) });
  busy.forEach(element => element.removeAttribute('aria-busy'));
  if (!page) return;
  const toast = page.querySelector('.toast');
  if (toast) showNotice(toast);
  if (isTry && page.getElementById('result')) {
    byId('result').replaceChildren(...page.getElementById('result').childNodes);
    morph(byId('tool-waiting'), page.getElementById('tool-waiting'));
    byId('result').scrollIntoView({ block: 'nearest' });
  } else if (from === location.href) {
    epoch++;
    // Keep the tool's argument form, which the person may be filling in.
    if (byId('run') && page.getElementById('run')) page.getElementById('try').remove();
    patch(page);
  }
}

document.addEventListener('submit', event => {
  const form = event.target;
  if (form.matches('.who')) return;
  event.preventDefault();
  if (form.matches('.filters')) filter(form);
  else send(form, event.submitter);
});

document.addEventListener('input', ({ target: { form } }) => {
  if (!form?.matches('.filters')) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(filter, typingPause, form);
});

document.addEventListener('keydown', event => {
  const search = document.querySelector('input[type=search]');
  if (event.key === '/' && search && !event.target.matches('input, textarea, select')) {
    event.preventDefault();
    search.select();
  } else if (event.key === 'Enter' && (event.ctrlKey || event.metaKey) && event.target.matches('textarea')) {
    event.target.form.requestSubmit();
  } else if (event.key === 'Escape') {
    showNotice();
  }
});

byId('notice').addEventListener('click', () => getSelection().isCollapsed && showNotice());
showNotice(byId('notice').firstElementChild);
localiseTimes(document);
setTimeout(poll, pollInterval);
