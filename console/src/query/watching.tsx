// The card around a subscription of any kind: its state, whose it is, and how the router finds it.
import type { Client, LqrouterError, Status as State } from "lqrouter";
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Badge, Card, Code, Icon, IconButton, IndexBadge, Problem, Status, type Tone } from "../parts.js";
import { oneLine, type Run, saysLive } from "./run.js";

export interface Watch {
  db: Client;
  run: Run;
  /** The user that `db` is signed in as. */
  persona?: string;
  stop: () => void;
  /** The text has a fault, so the editor should show where. */
  reject: (error: Error) => void;
  runOnce?: () => void;
}

interface Plan {
  index?: string[];
  reason?: string;
}

/** In ms. However busy a subscription is, it is drawn only this often. */
export const FRAME = 100;

const STATES: Record<State, [string, Tone | undefined]> = {
  loading: ["Loading…", undefined],
  cached: ["Loading…", undefined],
  live: ["Live", "good"],
  stale: ["Behind its source", "warn"],
  reconnecting: ["Reconnecting…", "warn"],
  error: ["Ended", "bad"],
};

export const PersonaBadge = ({ name }: { name?: string }) =>
  name ? (
    <Badge tone="accent">
      <Icon name="user" /> {name}
    </Badge>
  ) : null;

interface Props {
  title: string;
  watch: Watch;
  status: State;
  error?: LqrouterError;
  tally: string;
  children: ComponentChildren;
}

export function Watching({ title, watch, status, error, tally, children }: Props) {
  const { db, run, persona, stop, reject, runOnce } = watch;
  const [plan, setPlan] = useState<Plan>();
  useEffect(() => {
    // A plan for SQL does not fit in a line. EXPLAIN LIVE shows it.
    if (run.language === "sql") return;
    const live = saysLive(run) ? run.text : `LIVE ${run.text} SYNC`;
    // What cannot be explained cannot be subscribed to either, and that error is shown.
    db.query<[Plan]>(`EXPLAIN ${live}`).then(
      ([plan]) => setPlan(plan),
      () => {},
    );
  }, [db, run]);
  useEffect(() => {
    if (error?.position) reject(error);
  }, [error]);
  const [label, tone] = STATES[status];
  const aside = (
    <>
      <Status tone={tone}>{label}</Status>
      <PersonaBadge name={persona} />
      <span class="aside">{tally}</span>
      <IconButton name="close" label="Stop watching" onClick={stop} />
    </>
  );
  return (
    <Card title={title} aside={aside}>
      {status === "error" && error && (
        <Problem>
          {error.message}
          {runOnce && !error.reason && (
            <button type="button" onClick={runOnce}>
              Run it once
            </button>
          )}
        </Problem>
      )}
      {children}
      <footer class="source">
        <Code text={oneLine(run.text)} language={run.language} />
        {plan && status !== "error" && (
          <span title={plan.reason}>
            <IndexBadge index={plan.index} /> {plan.index?.join(" OR ")}
          </span>
        )}
      </footer>
    </Card>
  );
}
