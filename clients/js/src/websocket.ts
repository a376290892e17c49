// The platform's WebSocket. Node 20 has none, so in Node package.json maps `#websocket` to the package `ws` instead.
export default globalThis.WebSocket;
