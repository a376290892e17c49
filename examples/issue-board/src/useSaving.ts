// Keeps track of a board's writes: how many are under way, and why the last one failed.
import { useCallback, useEffect, useState } from "react";

/** `what` names the write to the user. It resolves with whether the write was saved. */
export type Track = (what: string, write: Promise<unknown>) => Promise<boolean>;

export function useSaving() {
  const [unsaved, setUnsaved] = useState(0);
  const [failure, setFailure] = useState("");
  const track: Track = useCallback(async (what, write) => {
    setFailure("");
    setUnsaved((count) => count + 1);
    try {
      await write;
      return true;
    } catch (error) {
      setFailure(`Could not ${what}. ${(error as Error).message}.`);
      return false;
    } finally {
      setUnsaved((count) => count - 1);
    }
  }, []);

  // A write that waits for the daemon would go with the page.
  useEffect(() => {
    if (!unsaved) return;
    const warn = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [unsaved]);

  return { track, unsaved, failure };
}
