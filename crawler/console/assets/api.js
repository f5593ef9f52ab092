// Requests to the console's server, and the addresses of its views.

const token = new URLSearchParams(location.search).get("token");

function query(values = {}) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== "")));
  return text && `?${text}`;
}

export const address = (view, values) => `#/${view}${query(values)}`;
export const csvAddress = (name, values) => `${name}.csv${query({ ...values, token })}`;

async function request(path, options) {
  const response = await fetch(`api/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } }).catch(() => {
    throw new Error("The console does not answer. Run `opic console` again, and open the address that it prints.");
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error[0].toUpperCase() + answer.error.slice(1));
  return answer;
}

export const get = (name, values, signal) => request(name + query(values), { signal });
export const post = (name, body) => request(name, { method: "POST", body: JSON.stringify(body) });
