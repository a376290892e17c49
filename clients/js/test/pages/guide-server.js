// What guide.test.js renders on the server.
import { Channel } from "manual/Channel.tsx";
import { renderToString } from "react-dom/server";

export async function render(token) {
  const chat = await Channel({ channel: 1, token });
  return `<!doctype html><div id="root">${renderToString(chat)}</div>
    <script>window.snapshot = ${JSON.stringify(chat.props.snapshot)}</script><script src="/guide.js"></script>`;
}
