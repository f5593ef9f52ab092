// The controls that change the crawl, and the message that says what each did.

import { get, post } from "./api.js";
import { $, element, fill, note, onSubmit } from "./dom.js";
import { exactSize, plural, readable } from "./format.js";
import { refreshAll } from "./live.js";

let messageTimer;

function tell(text, tone) {
  Object.assign($("#message"), { textContent: text, className: `notice ${tone}`, hidden: false });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("#message").hidden = true), 8000);
}

// Returns whether it was done.
export async function steer(action, body = {}) {
  try {
    tell((await post(action, body)).message, "good");
  } catch (error) {
    tell(error.message, "bad");
    return false;
  }
  refreshAll();
  return true;
}

// Sets a site's values, after a question if they would end the crawl.
export async function setForSite(question, values) {
  // If the question fails, so will the change, which then says why.
  const { warning } = await get("warning", values).catch(() => ({}));
  return (!warning || confirm(`${question} ${warning}`)) && steer("set", values);
}

export const block = (site, blocked) => setForSite(`Block ${site}?`, { site, blocked });

const limitFields = () => [...$("#limits").querySelectorAll("input")];

export function setUpForms() {
  const handle = (form, send) =>
    onSubmit(form, async (values, submitter) => (await send(values, submitter)) && form.reset());
  handle($("#limits"), () => {
    const edited = limitFields().filter((field) => field.value !== field.defaultValue);
    if (edited.length) return steer("set", Object.fromEntries(edited.map((field) => [field.name, field.value])));
    tell("No limit was edited.", "quiet");
  });
  handle($("#site"), ({ site, delay }, submitter) =>
    submitter.value === "block" ? block(site, true) : steer("set", { site, delay }),
  );
  handle($("#add"), ({ urls }) => steer("add", { urls: [urls] }));
}

export function showSteering({ steering, waiting_seeds, added }) {
  for (const field of limitFields()) {
    const value = steering[field.name];
    const text = value && field.name === "bandwidth" ? exactSize(value) : String(value ?? "");
    // A field follows the crawl unless it has been edited.
    if (field.value === field.defaultValue && field.value !== text) field.value = text;
    field.defaultValue = text;
  }
  const rule = (text, body, action = "set") => {
    const onclick = async () => (await steer(action, body)) && $("#site button").focus();
    const node = element("button", { title: "Clear", onclick }, `${text} ×`);
    node.dataset.key = text;
    return node;
  };
  const families = Object.entries(steering.families).flatMap(([site, chosen]) =>
    Object.entries(chosen).map(([family, when]) => rule(`${site}${family}: ${when}`, { site, family, fetch: null })),
  );
  fill(
    $("#rules"),
    steering.blocked.map((site) => rule(`${site}: blocked`, { site, blocked: false })),
    Object.entries(steering.delays).map(([site, delay]) => rule(`${site}: ${delay} s`, { site, delay: null })),
    families,
    [...new Set(waiting_seeds)].map((url) => rule(`${readable(url)}: waits`, { urls: [url] }, "remove")),
    added > waiting_seeds.length && note(`and ${plural(added - waiting_seeds.length, "more seed")}`),
  );
}
