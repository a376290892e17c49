// Waiting on conditions, with patience enough for a loaded machine.
import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE = 30_000;

/** Runs `check` until it stops throwing, and gives what it returns. Past the deadline, its error is the test's. */
export async function eventually(check) {
  const deadline = performance.now() + PATIENCE;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(15);
  }
}
