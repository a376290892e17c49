// Runs lqrouter on the demo schema, in a temporary folder and on a free port.
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export class Daemon {
  readonly password = randomUUID();
  /** Stays the same across restarts. */
  url = "ws://127.0.0.1:0/rpc";
  #folder = mkdtempSync(join(tmpdir(), "issue-board-"));
  #child?: ChildProcess;

  constructor(
    readonly binary: string,
    readonly migrations: string,
  ) {
    process.on("exit", () => {
      this.#child?.kill("SIGKILL");
      rmSync(this.#folder, { recursive: true, maxRetries: 5 });
    });
  }

  async start(): Promise<void> {
    const file = join(this.#folder, "data/url");
    const announced = () => (existsSync(file) ? readFileSync(file, "utf8") : "");
    rmSync(file, { force: true });
    const child = (this.#child = spawn(this.binary, ["serve"], {
      cwd: this.#folder,
      stdio: ["ignore", "ignore", "inherit"],
      env: {
        LQROUTER_SERVER__LISTEN: new URL(this.url).host,
        LQROUTER_AUTH__ROOT_PASSWORD: this.password,
        LQROUTER_SCHEMA__MIGRATIONS: this.migrations,
        LQROUTER_LOG__LEVEL: "error",
      },
    }));
    await once(child, "spawn");
    while (!announced().endsWith("\n")) {
      if (child.exitCode !== null || child.signalCode) throw new Error("The daemon did not start");
      await sleep(20);
    }
    this.url = announced().trim();
  }

  /** As a crash would. */
  async kill(): Promise<void> {
    if (this.#child?.kill("SIGKILL")) await once(this.#child, "exit");
  }
}
