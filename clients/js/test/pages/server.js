// What frameworks.test.js renders on the server.
import Titles from "manual/Titles.svelte";
import VueTitles from "manual/Titles.ts";
import { Issues } from "manual/Issues.tsx";
import { createElement } from "react";
import { renderToString } from "react-dom/server";
import { render } from "svelte/server";
import { createSSRApp } from "vue";
import { renderToString as renderVue } from "vue/server-renderer";

export { db } from "manual/db.ts";

export const issues = () => renderToString(createElement(Issues));
export const vue = (props) => renderVue(createSSRApp(VueTitles, props));
export const svelte = (props) => render(Titles, { props }).body;
