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

// An input shows the same moment as the source, until the user takes its controls. A time lapse cannot.
function keepInStep(figure, source) {
  const video = figure.querySelector("video");
  const following = new AbortController();
  const follow = () => {
    if (!(Math.abs(video.duration - figure.dataset.seconds) < 0.5)) return;
    const time = source.currentTime - figure.dataset.offset;
    const shown = Math.min(Math.max(time, 0), video.duration - 0.01);
    if (Math.abs(video.currentTime - shown) > (source.paused ? 0.01 : 0.2)) video.currentTime = shown;
    video.loop = false;
    if (source.paused || shown !== time) video.pause();
    else if (!video.ended) video.play().catch(() => {}); // it was paused again before it began
  };
  for (const name of ["timeupdate", "play", "pause"]) source.addEventListener(name, follow, { signal: following.signal });
  for (const name of ["pointerdown", "focus"]) {
    video.addEventListener(name, () => {
      following.abort();
      video.loop = true;
    });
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
  for (const figure of part.querySelectorAll(".seen:has(video)")) keepInStep(figure, player);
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
