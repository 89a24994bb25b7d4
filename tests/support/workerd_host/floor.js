// The least that a relay can do on workerd: no token, no parsing, one Link that is taken at its word.
import { DurableObject } from "cloudflare:workers";

export default {
  fetch: (request, env) =>
    request.url.endsWith("/__host/counters")
      ? Response.json({ floor: true })
      : env.HUB.getByName("hub").fetch(request),
};

export class Hub extends DurableObject {
  #waiting = new Map();
  #calls = 0;

  async fetch(request) {
    if (request.headers.has("upgrade")) {
      const [theirs, ours] = Object.values(new WebSocketPair());
      this.ctx.acceptWebSocket(ours);
      for (const t of ["challenge", "welcome", "revoked"]) ours.send(`${JSON.stringify({ t, nonce: "" })}\n`);
      return new Response(null, { status: 101, webSocket: theirs });
    }
    const id = `${this.#calls++}`;
    const frame = `${JSON.stringify({ t: "call", id })}\n${await request.text()}`;
    const answer = new Promise((resolve) => this.#waiting.set(id, resolve));
    this.ctx.getWebSockets()[0].send(frame);
    return new Response(await answer);
  }

  webSocketMessage(_socket, text) {
    const end = text.indexOf("\n");
    const { id } = JSON.parse(text.slice(0, end));
    this.#waiting.get(id)?.(text.slice(end + 1));
    this.#waiting.delete(id);
  }

  webSocketClose(socket) {
    socket.close(1000);
  }
}
