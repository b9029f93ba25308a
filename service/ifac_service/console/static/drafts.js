// A note stays in this tab, under its writer's name, until it is saved or they sign out.
{
  const nameOf = (id) => JSON.stringify([document.body.dataset.reviewer, id]);
  const saved = document.querySelector("[data-saved]");
  if (saved) sessionStorage.removeItem(nameOf(saved.dataset.saved));

  const form = document.querySelector("form[data-case]");
  if (form) {
    const name = nameOf(form.dataset.case);
    const note = form.elements.note;
    note.value ||= sessionStorage.getItem(name) ?? "";
    note.addEventListener("input", () => sessionStorage.setItem(name, note.value));
  }
  const signOut = document.querySelector("[data-forget-draft]");
  signOut?.addEventListener("submit", () => sessionStorage.clear());
}
