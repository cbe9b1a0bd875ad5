// The pages work without this script. It keeps them up to date and submits their forms
// without a reload, by fetching a fresh page and copying each [data-region] from it.
import { pause, rearrange } from './clicks.js';
import { load, localiseTimes } from './load.js';
import { patch } from './patch.js';

const pollInterval = 1500;
const pollTimeout = 30000;
const noticeTimeout = 5000;
const typingPause = 150;

// epoch grows with each filter or action, so that a response to an earlier request is discarded.
let epoch = 0;
let noticeTimer, typingTimer;
// argumentsEdited is whether the person has begun to fill in a tool's form.
let argumentsEdited = false;
// knownFindings has the ids of the findings that the page first showed, and of those that the person
// has since been told about. An id covers one exact definition.
const knownFindings = new Set();

const byId = id => document.getElementById(id);

function element(tag, className, ...children) {
  const created = Object.assign(document.createElement(tag), { className });
  created.append(...children);
  return created;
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

const showFailure = text => showNotice(element('p', 'toast bad', text));

// showStaleness says why the page is out of date, or removes that message if there is no problem.
function showStaleness(problem) {
  const text = problem ? `${problem} This page shows what the gateway last said.` : '';
  if (byId('offline').textContent !== text) byId('offline').textContent = text;
  byId('offline').hidden = !problem;
}

const findingsIn = root => [...root.querySelectorAll('input[name=case]')].map(input => input.value);

// update patches the document from page, but leaves alone a tool's form that is being filled in.
function update(page) {
  if (knownFindings.size === 0) findingsIn(document).forEach(id => knownFindings.add(id));
  if (argumentsEdited) page.getElementById('try')?.remove();
  rearrange(() => patch(page));
}

// refresh loads address and updates the document, unless a filter or an action has overtaken it.
async function refresh(address) {
  const asked = epoch;
  const { page, status, problem } = await load('GET', address, { timeout: pollTimeout });
  if (asked !== epoch) return;
  showStaleness(status === 404 ? 'What this page is about is no longer listed.' : problem);
  if (page) update(page);
}

// poll refreshes the page at intervals while it is visible.
async function poll() {
  try {
    if (!document.hidden) await refresh(document.body.hasAttribute('data-live') ? location.href : 'pulse');
  } finally {
    setTimeout(poll, pollInterval);
  }
}

// filter applies a search form, and puts its values in the address bar.
function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, '', form.getAttribute('action') + (query.size ? '?' + query : ''));
  epoch++;
  refresh(location.href);
}

// post submits a form, and marks it as busy until the answer has come.
async function post(form, submitter) {
  form.setAttribute('aria-busy', 'true');
  const answer = await load('POST', form.getAttribute('action'), { body: new URLSearchParams(new FormData(form, submitter)) });
  form.removeAttribute('aria-busy');
  return answer;
}

// run calls a tool, and shows its result or why there is none. An earlier result never stays.
async function run(form, submitter) {
  const result = byId('result');
  if (result.hasAttribute('aria-busy')) return;
  const heading = (...pills) => element('header', '', element('h2', '', 'Result'), ...pills);
  rearrange(() => {
    result.replaceChildren(heading());
    result.setAttribute('aria-busy', 'true');
  });
  const { page, problem } = await post(form, submitter);
  const failure = (label, text) => [heading(element('span', 'pill bad', label)), element('p', '', text)];
  const content = page
    ? page.getElementById('result')?.childNodes ?? failure('error', 'The call did not run, because the tool is no longer listed.')
    : failure('unknown', `${problem} The call may have run, so look at the activity before you repeat it.`);
  rearrange(() => {
    result.removeAttribute('aria-busy');
    result.replaceChildren(...content);
    result.scrollIntoView({ block: 'nearest' });
  });
  epoch++;
  refresh(location.href);
}

// act sends a form that changes something. It shows the outcome, or the question that the gateway asks.
async function act(form, submitter) {
  const from = location.href;
  const { page, problem } = await post(form, submitter);
  if (form.closest('dialog')) closeDialog();
  if (!page) {
    showFailure(`${problem} The change may not have been made.`);
  } else if (page.getElementById('question')) {
    rearrange(() => {
      byId('dialog').replaceChildren(page.getElementById('question'));
      byId('dialog').showModal();
    });
  } else {
    showNotice(page.querySelector('.toast'));
    if (from !== location.href) return;
    epoch++;
    update(page);
  }
}

function closeDialog() {
  rearrange(() => byId('dialog').close());
}

// warnOfUnseenFindings reports whether the form would approve a definition that has taken its place on
// the page unannounced. If so it tells the person, and lets the next press through.
function warnOfUnseenFindings(form, submitter) {
  const unseen = findingsIn(form).filter(id => !knownFindings.has(id));
  if (knownFindings.size === 0 || unseen.length === 0) return false;
  unseen.forEach(id => knownFindings.add(id));
  showFailure('Nothing was approved, because a definition appeared or changed while this page was open. Read it, and then press again.');
  pause(submitter);
  return true;
}

document.addEventListener('submit', event => {
  const { target: form, submitter } = event;
  if (form.matches('.who')) return;
  event.preventDefault();
  if (form.hasAttribute('aria-busy')) return;
  if (form.matches('.filters')) filter(form);
  else if (form.hasAttribute('data-try')) run(form, submitter);
  else if (!warnOfUnseenFindings(form, submitter)) act(form, submitter);
});

document.addEventListener('input', ({ target: { form } }) => {
  if (form?.hasAttribute('data-try')) argumentsEdited = true;
  if (!form?.matches('.filters')) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(filter, typingPause, form);
});

// shortcuts has the keys that work outside a field.
const shortcuts = new Map([
  ['/', () => document.querySelector('input[type=search]')?.select()],
  ['[', () => document.querySelector('a[rel=prev]')?.click()],
  [']', () => document.querySelector('a[rel=next]')?.click()],
]);

document.addEventListener('keydown', event => {
  const command = event.ctrlKey || event.metaKey;
  if (event.key === 'Escape') {
    showNotice();
  } else if (event.key === 'Enter' && command && event.target.matches('textarea')) {
    if (!event.repeat) event.target.form.requestSubmit();
  } else if (shortcuts.has(event.key) && !command && !event.target.matches('input, textarea, select')) {
    event.preventDefault();
    shortcuts.get(event.key)();
  }
});

byId('dialog').addEventListener('click', event => {
  if (event.target.id !== 'cancel') return;
  event.preventDefault();
  if (event.detail <= 1) closeDialog(); // The rest of a double click on a switch is no answer.
});
byId('notice').addEventListener('click', () => getSelection().isCollapsed && showNotice());
showNotice(byId('notice').firstElementChild);
localiseTimes(document);
setTimeout(poll, pollInterval);
