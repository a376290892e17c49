// A real PostgreSQL in a temporary folder, on a free port.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { chown, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { eventually } from "./wait.js";

const VERSION = process.env.TEST_POSTGRES ?? "15";
/** Where `scripts/test` installs the server's programs. */
const FOLDERS = ["/usr/lib/postgresql", "/opt/lqrouter/postgresql"].map((root) => join(root, VERSION, "bin"));
/** PostgreSQL refuses to run as root. */
const NOBODY = 65534;

async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** `password` is that of the user `postgres`. With none, it trusts every user. Call `stop()` when done. */
export async function startPostgres(password = "") {
  const programs = FOLDERS.find((folder) => existsSync(join(folder, "initdb")));
  if (!programs) throw new Error(`PostgreSQL ${VERSION} is in none of ${FOLDERS.join(", ")}. scripts/test installs it`);
  const folder = await mkdtemp(join(tmpdir(), "lqrouter-postgres-"));
  const owner = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (owner.uid) await chown(folder, NOBODY, NOBODY);
  const env = { PATH: [programs, process.env.PATH].join(delimiter), PGPASSWORD: password };
  const options = { cwd: folder, env, ...owner };
  const run = async (program, ...args) => (await promisify(execFile)(program, args, options)).stdout.trim();

  if (password) await writeFile(join(folder, "password"), password);
  const auth = password ? "--auth=scram-sha-256 --pwfile=password" : "--auth=trust";
  await run("initdb", ...`-D data -U postgres -E UTF8 --no-locale --no-sync ${auth}`.split(" "));
  const port = await freePort();
  const settings = `-D data -h 127.0.0.1 -p ${port} -F -c wal_level=logical -c unix_socket_directories=`;
  const server = spawn("postgres", settings.split(" "), { ...options, stdio: "ignore" });
  const exited = once(server, "exit");
  const sql = (text) => run("psql", "-XAtq", `postgres://postgres@127.0.0.1:${port}`, "-c", text);
  await eventually(() => sql("SELECT 1"));
  return {
    port,
    sql,
    async stop() {
      server.kill("SIGQUIT");
      await exited;
      await rm(folder, { recursive: true });
    },
  };
}
