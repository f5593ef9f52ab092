// The page for a missing token. It keeps the view that the address names.

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  const token = event.target.elements.token.value.trim().replace(/^.*token=|[&#].*$/g, "");
  location.search = new URLSearchParams({ token });
};
