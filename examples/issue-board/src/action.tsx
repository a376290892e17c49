// Runs a write as a React transition, and shows why if it fails.
import { useState, useTransition } from "react";

export function useAction() {
  const [isPending, startTransition] = useTransition();
  const [message, setMessage] = useState("");
  const run = (action: () => Promise<unknown>) => {
    setMessage("");
    startTransition(() =>
      action().then(
        () => {},
        (error: Error) => setMessage(error.message),
      ),
    );
  };
  return { run, isPending, failure: message && <p role="alert">{message}</p> };
}
