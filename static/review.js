// The diff: going to a file, line comments, and noting what a person has looked at.
"use strict";

const shownDiff = () => document.querySelector("[data-span]")?.dataset;

// Null if the server did not answer.
function request(method, path, body) {
  const headers = { "content-type": "application/json" };
  return fetch(task.api + path, { method, headers, body: JSON.stringify(body) }).catch(() => null);
}

async function send(source, method, path, body) {
  const answer = await request(method, path, body);
  if (answer?.ok) return true;
  showRefusal(source, answer ? (await answer.json()).detail : document.getElementById("toast").dataset.unreachable);
}

function showComments(lines) {
  if (lines) htmx.trigger(lines, "reload");
  htmx.ajax("GET", `${task.page}/diff/notes`, "#pending");
}

on("click", "[data-file]", async (link, event) => {
  if (!shownDiff()) return;
  event.preventDefault();
  const path = link.dataset.file;
  let file = all(".file").find((each) => each.dataset.path === path);
  if (!file) {
    await htmx.ajax("GET", `${task.page}/diff/files?${new URLSearchParams({ span: shownDiff().span, path })}`, ".files");
    file = document.querySelector("[data-wanted]");
  }
  if (file) Object.assign(file, { open: true }).scrollIntoView();
});

// A comment that is being written outlives its diff: it moves beside the buttons, and still names its own line.
const writing = new Set();
document.addEventListener("htmx:after:swap", () => {
  for (const row of writing) {
    const text = row.querySelector("textarea");
    if (row.isConnected || !text.value) continue;
    document.getElementById("kept-comments").append(row);
    if (document.activeElement === document.body) text.focus();
  }
});
function closeForm(row) {
  writing.delete(row);
  row.remove();
}

function openForm(row, place, text = "") {
  const added = document.getElementById("comment-form").content.querySelector("tr").cloneNode(true);
  row.after(added);
  writing.add(added);
  const form = Object.assign(added.querySelector("form"), { place });
  Object.assign(form.elements.text, { value: text }).focus();
}

on("click", "[data-side]", (button) => {
  const { path } = button.closest(".file").dataset;
  openForm(button.closest("tr"), { span: shownDiff().span, path, side: button.dataset.side, line: Number(button.textContent) });
});
on("click", "[data-rewords]", (button) => {
  const row = button.closest("tr");
  openForm(row, { id: button.dataset.rewords }, row.querySelector("[data-text]").textContent);
});
on("click", "[data-discards]", (button) => closeForm(button.closest("tr")));

on("submit", "[data-comment]", async (form, event) => {
  event.preventDefault();
  const [{ id, ...place }, lines] = [form.place, form.closest("tbody")];
  const body = { ...place, text: form.elements.text.value };
  if (!(await send(form, id ? "PATCH" : "POST", id ? `/comments/${id}` : "/comments", body))) return;
  closeForm(form.closest("tr"));
  showComments(lines);
});

on("click", "[data-withdraws]", async (button) => {
  if (!(await send(button, "DELETE", `/comments/${button.dataset.withdraws}`))) return;
  button.closest("tr").remove();
  showComments();
});

let lookedAt;
document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  const source = ctx.sourceElement;
  if (ctx.response.status >= 400) return;
  if (source.id === "decision" && document.querySelector("#pending *")) {
    all("[data-withdraws]").forEach((button) => htmx.trigger(button.closest("tbody"), "reload"));
    showComments();
  }
  // A file's lines load only once they are on screen.
  const commit = shownDiff()?.commit;
  if (!source.matches("tbody") || !commit || commit === lookedAt) return;
  lookedAt = commit;
  request("POST", "/looks", { commit }).then((answer) => answer || (lookedAt = null));
});
