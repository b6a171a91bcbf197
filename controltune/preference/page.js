// The comparison page: one click or key press gives one choice, about a pair that was seen.

// Longer than the gap in a double click, whose second half would land on the next pair.
const LOOKING_TIME_MS = 700;

const buttons = [...document.querySelectorAll("button")];
const enableButtons = () => buttons.forEach((button) => (button.disabled = button.matches(".idle")));

// A frame is drawn only when the page is visible, so the time counts from when it can be seen.
requestAnimationFrame(() => setTimeout(enableButtons, LOOKING_TIME_MS));

let submitted = false;
addEventListener("submit", (event) => {
  if (submitted) event.preventDefault();
  submitted = true;
});

addEventListener("keydown", (event) => {
  if (event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
  buttons.find((button) => button.dataset.key === event.key)?.click();
});

// Back may bring a page out of the browser's memory, with a question that is no longer open.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

const seconds = document.getElementById("seconds");
if (seconds) {
  const closingTime = Date.now() + 1000 * Number(seconds.textContent);
  const countdown = setInterval(() => {
    seconds.textContent = Math.ceil((closingTime - Date.now()) / 1000);
    if (Date.now() < closingTime) return;
    clearInterval(countdown);
    buttons.forEach((button) => button.remove());
    document.getElementById("closing").textContent = "You can close this page.";
  }, 250);
}
