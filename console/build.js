// Makes dist/, which the daemon embeds. It is committed, so that `cargo build` needs no Node.
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { build } from "esbuild";

export const DIST = join(import.meta.dirname, "dist");
const STATIC = join(import.meta.dirname, "static");

/** The text of each file of dist/, by its name. */
export async function bundle() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: import.meta.dirname,
    entryPoints: [
      { in: "src/main.tsx", out: "console" },
      { in: "src/main.css", out: "console" },
    ],
    outdir: DIST,
    bundle: true,
    minify: true,
    lineLimit: 500,
    format: "esm",
    target: "es2022",
    banner: { js: "// Built from console/src. The licences of what it includes are in licenses.txt." },
    metafile: true,
    write: false,
  });
  const files = Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text]));
  for (const name of await readdir(STATIC)) files[name] = await readFile(join(STATIC, name), "utf8");
  return { ...files, "licenses.txt": await licenses(Object.keys(metafile.inputs)) };
}

async function licenses(inputs) {
  const read = (file) => readFile(join(import.meta.dirname, file), "utf8");
  const folders = new Set(inputs.flatMap((input) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
  const texts = [...folders].sort().map(async (folder) => `${basename(folder)}\n\n${await read(`${folder}/LICENSE`)}`);
  return (await Promise.all([...texts, read("../clients/js/NOTICE")])).join("\n\n").replaceAll("\r", "");
}

if (process.argv[1] === import.meta.filename) {
  await mkdir(DIST, { recursive: true });
  for (const [name, text] of Object.entries(await bundle())) await writeFile(join(DIST, name), text);
}
