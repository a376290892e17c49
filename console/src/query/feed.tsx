// The writes that a plain live query or a commit feed reports, the latest first.
import type { LqrouterError, RecordId, Status } from "lqrouter";
import { useEffect, useState } from "preact/hooks";
import { Badge, Empty, Listing, type Tone } from "../parts.js";
import { clock, counted } from "../units.js";
import { Value } from "./value.js";
import { FRAME, type Watch, Watching } from "./watching.js";

interface Write {
  action: string;
  record: RecordId | string;
  versionstamp: number;
  result?: unknown;
}

interface State {
  status: Status;
  error?: LqrouterError;
  count: number;
  writes: (Write & { number: number; time: Date })[];
}

interface Listener {
  enter: (status: Status, error?: LqrouterError) => void;
  add: (write: Write) => void;
}

const MOST_WRITES = 100;
const TONES: Record<string, Tone> = { CREATE: "good", UPDATE: "warn", DELETE: "bad" };

function followPlain({ db, run }: Watch, { enter, add }: Listener): () => void {
  return db.live(run.text, undefined, (news) => {
    if (news.action === "READY") enter("live");
    else if (news.action === "INTERRUPTED") enter("reconnecting");
    else if (news.action === "KILLED") enter("error", news.error);
    else add(news);
  });
}

function followChanges({ db, run }: Watch, { enter, add }: Listener): () => void {
  const feed = db.changes(run.text);
  let stopState = () => {};
  const read = async () => {
    await feed.ready();
    stopState = db.onState(({ status }) => enter(status === "connected" ? "live" : "reconnecting"));
    for await (const { versionstamp, reset, changes } of feed) {
      for (const record of reset) add({ action: "RESET", record, versionstamp });
      for (const { action, record, before, after } of changes)
        add({ action, record, versionstamp, result: after ?? before });
    }
  };
  read()
    .catch((error: LqrouterError) => enter("error", error))
    .finally(() => stopState());
  return () => feed.close();
}

export function Feed({ watch }: { watch: Watch }) {
  const [{ status, error, count, writes }, setState] = useState<State>({ status: "loading", count: 0, writes: [] });
  useEffect(() => {
    let state: State = { status: "loading", count: 0, writes: [] };
    const stop = (watch.run.mode === "plain" ? followPlain : followChanges)(watch, {
      enter: (status, error) => (state = { ...state, status, error }),
      add: (write) => {
        const writes = [{ ...write, number: state.count, time: new Date() }, ...state.writes.slice(0, MOST_WRITES - 1)];
        state = { ...state, count: state.count + 1, writes };
      },
    });
    const timer = setInterval(() => setState(state), FRAME);
    return () => {
      stop();
      clearInterval(timer);
    };
  }, [watch.db, watch.run]);
  return (
    <Watching title="Live writes" watch={watch} status={status} error={error} tally={counted(count, "write")}>
      {writes.length > 0 && (
        <div class="writes" tabIndex={0} role="group" aria-label="Writes">
          <Listing columns={["Arrived", "Commit", "Action", "Record", "Row"]}>
            {writes.map(({ number, time, versionstamp, action, record, result }) => (
              <tr key={number}>
                <td data-label="Arrived">{clock(time)}</td>
                <td data-label="Commit">{versionstamp}</td>
                <td data-label="Action">
                  <Badge tone={TONES[action]}>{action}</Badge>
                </td>
                <td data-label="Record">
                  <Value value={record} />
                </td>
                <td data-label="Row">
                  <Value value={result} />
                </td>
              </tr>
            ))}
          </Listing>
        </div>
      )}
      {count > MOST_WRITES && <footer>These are the latest {MOST_WRITES}.</footer>}
      {status === "live" && count === 0 && (
        <Empty title="Waiting for a write">
          <p>This kind of query reports writes from now on. Leave out LIVE to see the rows that are there.</p>
        </Empty>
      )}
    </Watching>
  );
}
