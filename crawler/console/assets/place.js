// Where the user is: the view's address, its title, and how far it is scrolled.

let view = "";
let state = "";
let timer;

function showTitle() {
  document.title = [view, state && `opic: ${state}`].filter(Boolean).join(" · ");
}

export function setTitle(text) {
  view = text;
  showTitle();
}

export function setState(text) {
  state = text;
  showTitle();
}

// Shows a view, even the current one again. With `inPlace` it replaces that one, and is not scrolled.
export function go(hash, inPlace = false) {
  if (inPlace) history.replaceState({ top: scrollY }, "", hash);
  else if (hash === location.hash) history.replaceState(null, "");
  else history.pushState(null, "", hash);
  dispatchEvent(new Event("hashchange"));
}

// A view is empty at first, so the page is given room for the place to which it returns.
export function restorePlace() {
  clearTimeout(timer);
  const top = history.state?.top ?? 0;
  document.body.style.minHeight = top ? `${top + innerHeight}px` : "";
  scrollTo(0, top);
}

export function watchPlace() {
  const save = () => history.replaceState({ top: scrollY }, "");
  history.scrollRestoration = "manual";
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(save, 150);
  });
  addEventListener("click", save, { capture: true });
}
