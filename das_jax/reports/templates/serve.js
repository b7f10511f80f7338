const PATIENCE_MS = 60_000;
let latest = new AbortController();

function say(name, size = 0, detail = "") {
  byId("status").className = name === "waiting" ? "lead" : "notice";
  byId("status").innerHTML = PHRASES[name].replaceAll("$size", size.toLocaleString("en"));
  byId("status").append(detail && ` ${detail}`);
}

function showCard(html) {
  byId("cards").innerHTML = html;  // Escaped by the server.
  byId("highlights").hidden = false;
  byId("status").className = "unseen";  // For screen readers; others have the card.
  byId("status").textContent = document.querySelector(".outcome").innerText;
  byId("cards").scrollIntoView({block: "nearest"});
}

async function classify() {
  latest.abort();  // Or a late reply would replace this one.
  const own = latest = new AbortController(), text = byId("text").value, size = [...text].length;
  byId("highlights").hidden = true;
  if (!text.trim()) return say("empty");
  if (size > LIMIT) return say("long", size);
  say("waiting");
  const timer = setTimeout(() => own.abort(), PATIENCE_MS);
  try {
    const headers = {"Content-Type": "application/json"}, body = JSON.stringify({texts: [text]});
    const reply = await fetch("card", {method: "POST", headers, body, signal: own.signal});
    if (reply.ok) showCard((await reply.json()).results[0]);
    else if (reply.status === 429) say("busy");
    else say("failed", size, reply.status === 422 ? (await reply.json()).detail : "");
  } catch {
    if (own === latest) say(own.signal.aborted ? "slow" : "stopped");
  } finally {
    clearTimeout(timer);
  }
}

byId("form").onsubmit = event => {
  event.preventDefault();
  classify();
};
byId("text").onkeydown = event => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) classify();
};
