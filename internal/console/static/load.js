// This module fetches the console's pages in the background.

const maxReasonLength = 300;

// load fetches a page of the console. It resolves to {page, status}, or to {problem} with a sentence
// that says why there is no page. It lets XMLHttpRequest parse the HTML, so that the script never
// turns a string into markup. If the session has ended, it goes to the sign-in page.
export function load(method, address, { body, timeout = 0 } = {}) {
  return new Promise(resolve => {
    const request = new XMLHttpRequest();
    request.open(method, address);
    request.responseType = 'document';
    request.overrideMimeType('text/html; charset=utf-8'); // A refusal in plain text would be unreadable otherwise.
    request.timeout = timeout;
    request.onloadend = () => {
      const page = request.response;
      if (page?.body.hasAttribute('data-signed-out')) {
        location.assign(location.pathname + location.search);
        resolve({ problem: 'Your session has ended.' });
      } else if (page?.getElementById('held-count')) { // A proxy's error page lacks the navigation bar.
        localiseTimes(page);
        resolve({ page, status: request.status });
      } else {
        resolve({ problem: describeFailure(request) });
      }
    };
    request.send(body);
  });
}

function describeFailure(request) {
  if (request.status === 0) return 'The gateway does not answer.';
  const isText = request.getResponseHeader('Content-Type')?.startsWith('text/plain');
  const reason = isText && request.response?.body.textContent.trim().slice(0, maxReasonLength).replace(/\.$/, '');
  return `The gateway answered with status ${request.status}${reason ? ': ' + reason : ''}.`;
}

// localiseTimes rewrites each <time> in the browser's time zone and format.
export function localiseTimes(page) {
  const today = new Date().toDateString();
  const clock = new Intl.DateTimeFormat([], { timeStyle: 'medium' });
  const calendar = new Intl.DateTimeFormat([], { dateStyle: 'medium', timeStyle: 'medium' });
  for (const time of page.querySelectorAll('time')) {
    const date = new Date(time.dateTime);
    time.textContent = (date.toDateString() === today ? clock : calendar).format(date);
  }
}
