// A real daemon in a temporary folder, on a free port.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { eventually } from "./wait.js";

export const REPOSITORY = resolve(import.meta.dirname, "../..");
/** The debug build, as scripts/test makes it. `TEST_BINARY` names another. */
export const BINARY =
  process.env.TEST_BINARY ?? resolve(REPOSITORY, process.env.CARGO_TARGET_DIR ?? "target", "debug/lqrouter");
export const ROOT = { user: "root", pass: "test-password" };
/** Config that applies the demo schema. */
export const DEMO = `schema.migrations = ${JSON.stringify(join(REPOSITORY, "migrations/schema"))}\n`;

/** `config` is the text of its config.toml, and `files` has that of others by their paths. Call `stop()` when done. */
export async function startDaemon(config = "", files = {}) {
  const daemon = new Daemon(await mkdtemp(join(tmpdir(), "lqrouter-")));
  await daemon.write({ "config.toml": config, ...files });
  await daemon.start();
  return daemon;
}

class Daemon {
  port = 0;
  log = "";
  #child;
  #exited;

  constructor(folder) {
    this.folder = folder;
  }

  get url() {
    return `ws://127.0.0.1:${this.port}/rpc`;
  }

  get httpUrl() {
    return `http://127.0.0.1:${this.port}`;
  }

  /** Also after `kill()`: the data and the port stay the same. */
  async start() {
    const file = join(this.folder, "data/url");
    await rm(file, { force: true });
    const child = (this.#child = spawn(BINARY, ["serve"], {
      cwd: this.folder,
      env: {
        ...process.env,
        LQROUTER_SERVER__LISTEN: `127.0.0.1:${this.port}`,
        LQROUTER_AUTH__ROOT_PASSWORD: ROOT.pass,
      },
      stdio: ["ignore", "ignore", "pipe"],
    }));
    child.stderr.on("data", (chunk) => (this.log += chunk));
    await once(child, "spawn");
    // A test file that fails while it is loading runs no `after` hooks.
    const reap = () => process.hasUncaughtExceptionCaptureCallback() || child.kill("SIGKILL");
    process.on("uncaughtExceptionMonitor", reap);
    this.#exited = once(child, "close").then(() => process.off("uncaughtExceptionMonitor", reap));
    const port = await eventually(async () => {
      if (child.exitCode !== null || child.signalCode) return undefined;
      this.port = Number(/:(\d+)\/rpc\n/.exec(await readFile(file, "utf8"))[1]);
      if (!(await fetch(`${this.httpUrl}/ready`)).ok) throw new Error("The daemon is not ready");
      return this.port;
    });
    if (!port) throw new Error(`The daemon exited:\n${this.log}`);
  }

  /** Writes files in its folder. It takes their texts by their paths. */
  async write(files) {
    for (const [path, text] of Object.entries(files)) {
      await mkdir(dirname(join(this.folder, path)), { recursive: true });
      await writeFile(join(this.folder, path), text);
    }
  }

  /** Runs the command line in its folder. */
  run(...args) {
    const env = { ...process.env, LQROUTER_AUTH__ROOT_PASSWORD: ROOT.pass };
    return promisify(execFile)(BINARY, args, { cwd: this.folder, env });
  }

  reload() {
    this.#child.kill("SIGHUP");
  }

  async kill(signal = "SIGKILL") {
    this.#child.kill(signal);
    await this.#exited;
  }

  async stop() {
    await this.kill();
    await rm(this.folder, { recursive: true });
  }

  /** Runs statements as root in app/app, over HTTP, and gives their results as JSON has them. */
  async sql(text) {
    const response = await fetch(`${this.httpUrl}/sql`, {
      method: "POST",
      headers: {
        Authorization: `Basic ${btoa(`${ROOT.user}:${ROOT.pass}`)}`,
        "Surreal-NS": "app",
        "Surreal-DB": "app",
      },
      body: text,
    });
    if (!response.ok) throw new Error(await response.text());
    const entries = await response.json();
    const failures = entries.filter((entry) => entry.status !== "OK").map((entry) => entry.result);
    if (failures.length) throw new Error(failures.join("\n"));
    return entries.map((entry) => entry.result);
  }
}
