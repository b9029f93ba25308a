// Shortcuts, a safety copy of the note, and copy buttons. Every page works without them.
"use strict";

const verdict = document.querySelector("form[data-case]");

document.addEventListener("keydown", (event) => {
  // A key that is held down would otherwise act on case after case.
  if (event.repeat || event.isComposing) return;
  if (verdict && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    if (event.target.closest("a")) return;
    event.preventDefault();
    verdict.requestSubmit(verdict.querySelector("button"));
    return;
  }
  const typing = event.target.matches("textarea, select, input:not([type=radio])");
  if (typing && event.key === "Escape") event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (target) {
    event.preventDefault();
    target.focus();
    target.click();
  }
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
  });
}

// The note stays in this tab until it is saved, and so outlasts a sign-in or an outage.
const saved = document.querySelector("[data-saved]");
if (saved && performance.getEntriesByType("navigation")[0].redirectCount) {
  sessionStorage.removeItem(`note ${saved.dataset.saved}`);
}
if (verdict) {
  const name = `note ${verdict.dataset.case}`;
  const note = verdict.elements.note;
  note.value ||= sessionStorage.getItem(name) ?? "";
  note.addEventListener("input", () => sessionStorage.setItem(name, note.value));
}
document.querySelector("[data-forget-draft]")?.addEventListener("submit", () => {
  sessionStorage.clear();
});
