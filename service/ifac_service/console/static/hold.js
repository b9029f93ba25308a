// Keeps a case's page true to who holds the case: a hold runs out, or another tab takes another.
{
  const tabs = new BroadcastChannel("ifac");
  tabs.postMessage("loaded");
  const hold = document.querySelector("#hold");
  if (hold) {
    const words = (element) => element.textContent.trim();
    const refresh = async () => {
      const answer = await fetch(hold.dataset.address).catch(() => null);
      const now = document.createElement("div");
      if (answer?.ok) {
        now.innerHTML = await answer.text();
      } else {
        const why = answer?.status === 401 ? "Your sign-in has ended" : "IFAC does not answer";
        now.innerHTML = `<p class="notice warn">${why}, so this case may go to someone else.</p>`;
      }
      if (words(now) !== words(hold)) hold.replaceChildren(...now.children);
    };
    setInterval(() => document.hidden || refresh(), 15_000);
    tabs.addEventListener("message", refresh);
    document.addEventListener("visibilitychange", () => document.hidden || refresh());
  }
}
