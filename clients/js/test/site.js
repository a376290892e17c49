// Bundles the pages of tests, and serves them. In a page, `manual/` is a folder with the examples of docs/client.md.
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after } from "node:test";
import { REPOSITORY } from "@lqrouter/dev/daemon";
import { build } from "esbuild";

const svelte = (generate) => ({
  name: "svelte",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.svelte$/ }, async ({ path }) => {
      const { compile } = await import("svelte/compiler");
      return { contents: compile(await readFile(path, "utf8"), { generate }).js.code };
    }),
});

async function bundle(page, manual, options) {
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, "pages", page)],
    alias: manual ? { manual } : {},
    nodePaths: [join(REPOSITORY, "node_modules")],
    bundle: true,
    jsx: "automatic",
    write: false,
    ...options,
  });
  return outputFiles[0].text;
}

/** Gives the script's text. */
export const forBrowser = (page, manual) => bundle(page, manual, { plugins: [svelte("client")] });

/** Gives the module's exports. */
export async function forServer(page, manual) {
  const outfile = join(manual, "server.cjs");
  const text = await bundle(page, manual, { plugins: [svelte("server")], platform: "node" });
  await writeFile(outfile, text);
  return createRequire(import.meta.url)(outfile);
}

/** A route is its text, or a function of the request and the response that gives it. Gives the site's address. */
export async function serve(routes) {
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, "http://site");
    const route = routes[pathname];
    response.setHeader("Content-Type", `text/${pathname.endsWith(".js") ? "javascript" : "html"}; charset=utf-8`);
    let body = route;
    try {
      if (typeof route === "function") body = await route(request, response);
    } finally {
      // A route that throws fails the test, and the page need not wait for it.
      response.end(typeof body === "string" ? body : undefined);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  after(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}
