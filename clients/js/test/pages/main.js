// The page of frameworks.test.js, which drives it through `window.app`. `manual/` holds the examples of docs/client.md.
import { db } from "manual/db.ts";
import { Issues } from "manual/Issues.tsx";
import { Scroll } from "manual/Scroll.tsx";
import Titles from "manual/Titles.svelte";
import VueTitles from "manual/Titles.ts";
import { change } from "lqrouter";
import { useLive } from "lqrouter/react";
import { useLive as useVueLive } from "lqrouter/vue";
import { Component, createElement, StrictMode, Suspense } from "react";
import { flushSync } from "react-dom";
import { createRoot, hydrateRoot } from "react-dom/client";
import { createClassComponent } from "svelte/legacy";
import { createApp, createSSRApp, h, ref } from "vue";
import { Count, IDS } from "./count.js";
import Kept from "./Kept.svelte";

const target = document.getElementById("root");
const strict = (component, props) => createElement(StrictMode, null, createElement(component, props));

const app = (window.app = {
  commits: [],
  checks: new Set(),
  lengths: [],
  texts: [],

  hydrate() {
    const count = (props) => strict(Count, { db, onCommit: (text) => app.commits.push(text), ...props });
    const root = hydrateRoot(document.getElementById("hydrated"), count({ least: 0 }));
    app.update = (props) => flushSync(() => root.render(count(props)));
    app.unmount = () => root.unmount();
  },

  issues: () => createRoot(recorded("root")).render(strict(Issues)),

  /** Notes every value that React gives the checkbox from now on. */
  recordChecks() {
    const box = target.querySelector("input");
    const { get, set } = Object.getOwnPropertyDescriptor(box, "checked");
    app.checks.add(box.checked);
    Object.defineProperty(box, "checked", {
      get,
      set(value) {
        app.checks.add(value);
        set.call(this, value);
      },
    });
  },

  scroll() {
    // The list must end the page.
    document.body.replaceChildren(target);
    new MutationObserver(() => {
      const { length } = target.querySelectorAll("li");
      if (length !== (app.lengths.at(-1) ?? 0)) app.lengths.push(length);
    }).observe(target, { childList: true, subtree: true });
    createRoot(target).render(strict(Scroll));
  },

  vue() {
    const least = ref(0);
    const vue = createSSRApp(() => h(VueTitles, { least: least.value, snapshot: window.snapshot }));
    vue.mount(recorded("vue"));
    app.update = (props) => void (least.value = props.least);
    app.unmount = () => vue.unmount();
  },

  svelte() {
    const props = { least: 0, snapshot: window.snapshot };
    const titles = createClassComponent({ component: Titles, target: recorded("svelte"), props, hydrate: true });
    app.update = (props) => titles.$set(props);
    app.unmount = () => titles.$destroy();
  },

  "react keeps"() {
    const root = createRoot(target);
    app.update = (props) => root.render(strict(Count, { db, keepPrevious: true, onCommit() {}, ...props }));
    app.update({ least: 0 });
  },

  "vue keeps"() {
    const least = ref(0);
    const setup = () => {
      const issues = useVueLive(db, IDS, () => ({ least: least.value }), { keepPrevious: true });
      return () => h("output", `${issues.value.status} ${issues.value.rows.length}`);
    };
    createApp({ setup }).mount(target);
    app.update = (props) => void (least.value = props.least);
  },

  "svelte keeps"() {
    const kept = createClassComponent({ component: Kept, target, props: { db, query: IDS, least: 0 } });
    app.update = (props) => kept.$set(props);
  },

  /** Starts a write that adds a row, and fails at `refuse()`. */
  pretend() {
    const reply = new Promise((resolve) => (app.refuse = () => resolve(new Response("", { status: 403 }))));
    db.write(() => reply, { optimistic: [change(IDS, (rows) => [...rows, { id: "new" }])] }).catch(() => {});
  },

  broken() {
    const root = createRoot(recorded("root"), { onCaughtError() {} });
    root.render(createElement(Boundary, null, createElement(Suspense, { fallback: "Loading…" }, strict(Broken))));
  },
});

/** Notes each text that an element has from now on. */
function recorded(id) {
  const element = document.getElementById(id);
  const note = () => element.textContent === app.texts.at(-1) || app.texts.push(element.textContent);
  new MutationObserver(note).observe(element, { childList: true, characterData: true, subtree: true });
  note();
  return element;
}

const Broken = () => useLive(db, "SELECT * FORM issues", {}, { suspense: true }).status;

class Boundary extends Component {
  state = {};
  static getDerivedStateFromError = (error) => ({ error });
  render = () => this.state.error?.kind ?? this.props.children;
}
