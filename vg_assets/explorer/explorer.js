// Fetches the slow parts of a page, and adds keys and the playhead. The server escapes all that it sends.

const paragraph = (className, textContent) => Object.assign(document.createElement("p"), { className, textContent });

async function fill(target, address, options) {
  try {
    const response = await fetch(address, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A whole page is either this page anew, or one that says what went wrong.
    const part = response.ok ? page.getElementById(target.id) ?? page.body : null;
    if (!part) throw new Error((page.querySelector(".note") ?? page.body).textContent);
    if (part.action) target.action = part.getAttribute("action");
    target.innerHTML = part.innerHTML;
    followPlayer(target);
  } catch (error) {
    target.querySelectorAll(".waiting, .note").forEach((old) => old.remove());
    target.append(paragraph("note text", error.message));
  }
}

function followPlayer(part) {
  const timeline = part.querySelector(".timeline");
  const player = part.querySelector("#source :is(video, audio)");
  if (!timeline || !player) return;
  const seconds = Number(timeline.dataset.seconds);
  player.addEventListener("timeupdate", () => {
    timeline.style.setProperty("--played", `${Math.min(100, (100 * player.currentTime) / seconds)}%`);
  });
  for (const span of timeline.querySelectorAll(".span")) {
    span.addEventListener("click", (event) => (player.currentTime = (seconds * event.offsetX) / span.clientWidth));
  }
}

for (const part of document.querySelectorAll("[data-fetch]")) fill(part, part.dataset.fetch);

for (const field of document.querySelectorAll("[data-submits]")) {
  field.addEventListener("change", () => field.form.requestSubmit());
}

for (const form of document.querySelectorAll("form[data-fills]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = form.querySelector("button");
    button.disabled = true;
    const target = document.getElementById(form.dataset.fills);
    if (form.dataset.waiting) target.replaceChildren(paragraph("waiting", form.dataset.waiting));
    await fill(target, form.action, { method: "POST" });
    button.disabled = false;
  });
}

document.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: "prev", ArrowRight: "next" }[event.key];
  const isTaken = event.altKey || event.metaKey || event.ctrlKey || event.shiftKey;
  if (direction && !isTaken && !event.target.closest("input, select, video, audio")) {
    document.querySelector(`a[rel=${direction}]`)?.click();
  }
});
