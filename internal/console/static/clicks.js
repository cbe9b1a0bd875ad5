// This module keeps a click, a tap or a key that was meant for one button from pressing another.

// pauseTime is how long a button ignores presses after it has appeared, moved or changed its meaning.
const pauseTime = 700;

const actionButton = 'form[method=post] button';
const pauseTimers = new WeakMap();

// describeButtons returns, for each button that can be pressed now, where it is on the screen and
// what it would send.
function describeButtons() {
  const reachable = document.querySelector('dialog[open]') ?? document.getElementById('main');
  return new Map([...reachable.querySelectorAll(actionButton)].map(button => {
    const { left, top } = button.getBoundingClientRect();
    const fixedFields = [...button.form.querySelectorAll('input[type=hidden]')].map(input => input.value);
    return [button, JSON.stringify([Math.round(left), Math.round(top), button.form.getAttribute('action'), button.value, fixedFields])];
  }));
}

// pause makes a button ignore presses for a moment. Unlike a disabled button, it keeps the focus.
export function pause(button) {
  button.setAttribute('aria-disabled', 'true');
  clearTimeout(pauseTimers.get(button));
  pauseTimers.set(button, setTimeout(() => button.removeAttribute('aria-disabled'), pauseTime));
}

// rearrange calls change, and pauses each button that is not the same, in the same place, afterwards.
// Every change to the page's layout must go through it.
export function rearrange(change) {
  const before = describeButtons();
  change();
  for (const [button, description] of describeButtons()) {
    if (before.get(button) !== description) pause(button);
  }
}

// Taps and keys press a button by a click event too. The later clicks of a double click are ignored
// however slowly they come.
document.addEventListener('click', event => {
  const button = event.target.closest(actionButton);
  if (button && (event.detail > 1 || button.hasAttribute('aria-disabled'))) event.preventDefault();
}, { capture: true });

// A key that is held down presses a button only once.
document.addEventListener('keydown', event => {
  if (event.repeat && event.key === 'Enter' && event.target.matches('form[method=post] :is(button, input)')) event.preventDefault();
});
