// Shortcuts. On a case's page, whatever is typed is either a label's number or the note's text.
{
  const form = document.querySelector("form[data-case]");
  const withKey = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  // The keys that have just acted as shortcuts, and may yet turn out to begin the note.
  let pending = null;
  const PAUSE = 600;

  const choose = (radio) => {
    // A radio button with the focus would change at an arrow key.
    document.activeElement.blur();
    for (const each of form.elements.decision) each.checked = each === radio;
  };
  const startNote = (text) => {
    const note = form.elements.note;
    note.focus();
    note.setRangeText(text, note.value.length, note.value.length, "end");
  };
  const typeOnCase = (event) => {
    const { key, timeStamp: time } = event;
    const before = pending && time - pending.time < PAUSE ? pending : null;
    pending = null;
    if (withKey(key)) {
      const chosen = before ? before.chosen : form.querySelector(":checked");
      pending = { keys: (before?.keys ?? "") + key, time, chosen };
      event.preventDefault();
      choose(withKey(key));
    } else if (before && !/\p{L}/u.test(key)) {
      // "2 payslips" chooses no label.
      choose(before.chosen);
      startNote(before.keys);
    } else if (key === "n") {
      event.preventDefault();
      startNote("");
    } else if (key !== " ") {
      startNote("");
    }
  };

  document.addEventListener("keydown", (event) => {
    // A key that is held down would otherwise act on case after case.
    if (event.repeat || event.isComposing) return;
    const command = event.ctrlKey || event.metaKey;
    const typing = event.target.matches("textarea, select, input:not([type=radio])");
    if (form && command && event.key === "Enter" && !event.target.closest("a")) {
      event.preventDefault();
      form.requestSubmit(form.querySelector("button"));
    } else if (typing && event.key === "Escape") {
      event.target.blur();
    } else if (event.altKey && !command && !typing) {
      const button = withKey(`Alt+${event.code.replace("Key", "")}`);
      if (button) event.preventDefault();
      button?.click();
    } else if (typing || command || event.altKey || event.key.length > 1) {
      if (event.key !== "Shift") pending = null;
    } else if (form) {
      typeOnCase(event);
    } else {
      withKey(event.key.toLowerCase())?.click();
    }
  });
  form?.querySelector("fieldset").addEventListener("pointerup", () => {
    setTimeout(() => form.querySelector("input:focus")?.blur());
  });
}
