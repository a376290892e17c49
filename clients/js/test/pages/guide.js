// The page of guide.test.js. It notes every state that reaches the document.
import { Chat } from "manual/Chat.tsx";
import { db } from "manual/db.ts";
import { createElement, StrictMode } from "react";
import { hydrateRoot } from "react-dom/client";

const root = document.getElementById("root");
window.db = db;
window.states = [];

function note() {
  const bodies = [...root.querySelectorAll("li")].map((item) => item.textContent);
  const state = `${root.querySelector("h1")?.textContent}: ${bodies.slice(0, 2).join()} (${bodies.length})`;
  if (state !== window.states.at(-1)) window.states.push(state);
}
note();
new MutationObserver(note).observe(root, { childList: true, characterData: true, subtree: true });

const chat = createElement(StrictMode, null, createElement(Chat, { channel: 1, snapshot: window.snapshot }));
hydrateRoot(root, chat);
