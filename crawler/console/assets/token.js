// The page for a missing token. It keeps the view that the address names.

document.querySelector("#wrong").hidden = !new URLSearchParams(location.search).get("token");

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  const token = event.target.elements.token.value.trim().replace(/^.*token=|[&#].*$/g, "");
  const search = `?${new URLSearchParams({ token })}`;
  if (search === location.search) location.reload();
  else location.search = search;
};
