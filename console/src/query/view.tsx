// The editor and its two results. A live one stays while other statements run, so that their effect can be seen.
import type { Client } from "lqrouter";
import { useEffect, useRef, useState } from "preact/hooks";
import { Code, Empty, Heading, Icon, Problem } from "../parts.js";
import { impersonate, type Persona } from "../session.js";
import { Editor } from "./editor.js";
import { Feed } from "./feed.js";
import { Outcomes, type Ran } from "./outcomes.js";
import { LiveResult } from "./result.js";
import { describePosition, type Fault, faultOf, plan, type Run, saysLive, watchTable } from "./run.js";
import { RunAs } from "./run-as.js";
import type { Watch } from "./watching.js";

interface Props {
  db: Client;
  user: string;
  tables?: string[];
  /** A query that another view wants run. */
  suggestion?: { text: string };
  /** Statements have run, which may have changed definitions. */
  onRan: () => void;
}

const RUN_KEYS = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘ ↵" : "Ctrl ↵";
const FIRST_WRITE = "CREATE notes SET text = 'Hello'";

export function Query({ db, user, tables, suggestion, onRan }: Props) {
  const area = useRef<HTMLTextAreaElement>(null);
  const runs = useRef(0);
  const [text, setText] = useState("");
  const [persona, setPersona] = useState<Persona>({ record: "", claims: "" });
  const [keepsLive, setKeepsLive] = useState(true);
  const [isBusy, setBusy] = useState(false);
  const [fault, setFault] = useState<Fault>();
  const [watch, setWatch] = useState<Watch & { number: number }>();
  const [ran, setRan] = useState<Ran>();

  const execute = async (run: Run | undefined) => {
    if (!run) return setFault({ message: "Write a statement first." });
    if (isBusy) return;
    const record = persona.record.trim() || undefined;
    const fail = (error: Error) => setFault(faultOf(run, error));
    setFault(undefined);
    setBusy(true);
    try {
      const client = record ? await impersonate(db, { ...persona, record }) : db;
      if (run.mode === "once") {
        const outcomes = await client.queryRaw(run.text).finally(() => record && client.close());
        setRan({ run, persona: record, outcomes });
        return onRan();
      }
      const stop = () => setWatch(undefined);
      const reject = (error: Error) => (stop(), fail(error));
      const runOnce = saysLive(run) ? undefined : () => (stop(), void execute({ ...run, mode: "once" }));
      setRan(undefined);
      setWatch({ db: client, run, persona: record, stop, reject, runOnce, number: ++runs.current });
    } catch (error) {
      fail(error as Error);
    } finally {
      setBusy(false);
    }
  };
  const submit = (event: Event) => {
    event.preventDefault();
    const { value, selectionStart: start, selectionEnd: end } = area.current!;
    void execute(start < end ? plan(value.slice(start, end), start, keepsLive) : plan(value, 0, keepsLive));
  };
  const start = (text: string) => {
    setText(text);
    void execute(plan(text, 0, true));
  };
  const edit = (text: string) => {
    setText(text);
    setFault(undefined);
  };
  const goTo = (at: number) => {
    area.current!.focus();
    area.current!.setSelectionRange(at, at);
  };
  useEffect(() => suggestion && start(suggestion.text), [suggestion]);
  useEffect(() => (watch?.persona ? () => watch.db.close() : undefined), [watch]);

  const { message, at } = fault ?? {};
  return (
    <>
      <Heading title="Query" about="A SELECT stays live. Run it as a user to see just what they may see." />
      <form
        class="card"
        onSubmit={submit}
        onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(event)}
      >
        <Editor area={area} text={text} faultAt={at} onEdit={edit} />
        {fault && (
          <Problem>
            {at !== undefined && (
              <button type="button" class="link" onClick={() => goTo(at)}>
                {describePosition(text, at)}
              </button>
            )}{" "}
            {message}
          </Problem>
        )}
        <div class="toolbar">
          <RunAs db={db} user={user} tables={tables} persona={persona} onChange={setPersona} />
          <label class="switch">
            <input type="checkbox" checked={keepsLive} onChange={() => setKeepsLive(!keepsLive)} /> Keep live
          </label>
          <button class="primary" aria-keyshortcuts="Control+Enter Meta+Enter" aria-disabled={isBusy}>
            <Icon name="run" /> Run <kbd aria-hidden="true">{RUN_KEYS}</kbd>
          </button>
        </div>
      </form>
      {ran && <Outcomes ran={ran} onClose={() => setRan(undefined)} />}
      {watch &&
        (watch.run.mode === "sync" ? (
          <LiveResult key={watch.number} watch={watch} />
        ) : (
          <Feed key={watch.number} watch={watch} />
        ))}
      {!watch && !ran && tables && (
        <Empty icon="subscriptions" title={tables.length ? "Watch a table" : "This database has no tables yet"}>
          <p>{tables.length ? "Its rows update in place as anyone writes to it." : "A first write makes one."}</p>
          <div class="suggestions">
            {(tables.length ? tables.slice(0, 6).map(watchTable) : [FIRST_WRITE]).map((text) => (
              <button type="button" onClick={() => start(text)}>
                <Code text={text} />
              </button>
            ))}
          </div>
        </Empty>
      )}
    </>
  );
}
