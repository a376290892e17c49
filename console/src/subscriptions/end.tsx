// Asks before it ends a subscription, since the list reorders under the pointer.
import type { Client, LqrouterError } from "lqrouter";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Code, Problem } from "../parts.js";
import type { Subscription } from "./info.js";

export function EndDialog({
  db,
  subscription,
  onClose,
}: {
  db: Client;
  subscription: Subscription;
  onClose: () => void;
}) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [problem, setProblem] = useState<string>();
  useLayoutEffect(() => dialog.current!.showModal(), []);
  const close = () => dialog.current?.close();
  const end = () =>
    void db.query("KILL $id", { id: subscription.id }).then(close, ({ kind, message }: LqrouterError) => {
      setProblem(kind === "invalid" ? "It has already ended, or ending it needs the role OWNER." : message);
    });
  return (
    <dialog ref={dialog} class="card" aria-labelledby="end-title" onClose={onClose}>
      <h2 id="end-title">End this subscription?</h2>
      <Code text={subscription.query} />
      <p>
        <strong>{subscription.identity}</strong> at {subscription.address} is told that it was killed, and stays
        connected.
      </p>
      {problem && <Problem>{problem}</Problem>}
      <div class="choices">
        <button type="button" onClick={close}>
          Keep it
        </button>
        <button type="button" class="primary bad" onClick={end}>
          End it
        </button>
      </div>
    </dialog>
  );
}
