// Runs lqrouter in a temporary folder, on a free port.
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeExit } from "./exit.js";

export class Daemon {
  readonly password = randomUUID();
  /** It reads a config.toml here, if there is one. */
  readonly folder = mkdtempSync(join(tmpdir(), "lqrouter-example-"));
  /** Stays the same across restarts. */
  url = new URL("http://127.0.0.1:0");
  #binary = process.env.LQROUTER_BINARY ?? "lqrouter";
  #settings: Record<string, string>;
  #child?: ChildProcess;

  /** `settings` are environment variables, which override the config. */
  constructor(settings: Record<string, string>) {
    this.#settings = settings;
    beforeExit(async () => {
      await this.kill();
      rmSync(this.folder, { recursive: true });
    });
  }

  get #isRunning(): boolean {
    return this.#child?.exitCode === null && !this.#child.signalCode;
  }

  /** Runs a command of lqrouter with this daemon's config. */
  run(...command: string[]): ChildProcess {
    return spawn(this.#binary, command, {
      cwd: this.folder,
      stdio: ["ignore", "ignore", "inherit"],
      env: {
        PATH: process.env.PATH,
        LQROUTER_SERVER__LISTEN: this.url.host,
        LQROUTER_AUTH__ROOT_PASSWORD: this.password,
        LQROUTER_LOG__LEVEL: "error",
        ...this.#settings,
      },
    });
  }

  /** Resolves once it is ready. */
  async start(): Promise<void> {
    if (!this.#isRunning) await once((this.#child = this.run("serve")), "spawn");
    while (!(await this.#isReady())) {
      if (!this.#isRunning) throw new Error("The daemon did not start");
      await sleep(20);
    }
  }

  /** As a crash would. */
  async kill(): Promise<void> {
    if (this.#child?.kill("SIGKILL")) await once(this.#child, "exit");
  }

  async #isReady(): Promise<boolean> {
    const file = join(this.folder, "data/url");
    const announced = existsSync(file) ? readFileSync(file, "utf8") : "";
    if (!announced.endsWith("\n")) return false;
    this.url.port = new URL(announced).port;
    const response = await fetch(new URL("/ready", this.url)).catch(() => undefined);
    return response?.ok ?? false;
  }
}
