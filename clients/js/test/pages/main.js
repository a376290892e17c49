// The page of frameworks.test.js, which drives it through `window.app`. `manual/` holds the examples of docs/client.md.
import { db } from "manual/db.ts";
import { Issues } from "manual/Issues.tsx";
import { Scroll } from "manual/Scroll.tsx";
import Titles from "manual/Titles.js";
import { useLive } from "manual/useLive.ts";
import { createElement, StrictMode } from "react";
import { flushSync } from "react-dom";
import { createRoot, hydrateRoot } from "react-dom/client";
import { createClassComponent } from "svelte/legacy";
import { createApp, h, ref } from "vue";
import { Count } from "./count.js";

const target = document.getElementById("root");
const strict = (component, props) => createElement(StrictMode, null, createElement(component, props));

const app = (window.app = {
  commits: [],
  checks: new Set(),
  lengths: [],

  hydrate() {
    const count = (props) => strict(Count, { db, onCommit: (text) => app.commits.push(text), ...props });
    const root = hydrateRoot(document.getElementById("hydrated"), count({ least: 0 }));
    app.update = (props) => flushSync(() => root.render(count(props)));
    app.unmount = () => root.unmount();
  },

  issues: () => createRoot(target).render(strict(Issues)),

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
    new MutationObserver(() => {
      const { length } = target.querySelectorAll("li");
      if (length !== (app.lengths.at(-1) ?? 0)) app.lengths.push(length);
    }).observe(target, { childList: true, subtree: true });
    createRoot(target).render(strict(Scroll));
  },

  vue() {
    const least = ref(0);
    const vue = createApp({
      setup() {
        const query = "SELECT title, priority FROM issues WHERE priority >= $least ORDER BY priority";
        const issues = useLive(query, () => ({ least: least.value }));
        return () => issues.value.rows.map(({ title }) => h("p", title));
      },
    });
    vue.mount(target);
    app.update = (props) => void (least.value = props.least);
    app.unmount = () => vue.unmount();
  },

  svelte() {
    const titles = createClassComponent({ component: Titles, target, props: { least: 0 } });
    app.update = (props) => titles.$set(props);
    app.unmount = () => titles.$destroy();
  },
});
