// Stops what an example has started, however it ends.
const steps: (() => Promise<unknown>)[] = [];
let isExiting = false;

/** The steps run in reverse order. */
export const beforeExit = (step: () => Promise<unknown>) => void steps.unshift(step);

export async function exit(code: number): Promise<void> {
  if (isExiting) return;
  isExiting = true;
  for (const step of steps) await step().catch(console.error);
  process.exit(code);
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => void exit(0));
process.on("uncaughtException", (error) => {
  if (!isExiting) console.error(error);
  void exit(1);
});
