// The editor and its two results. A live one stays while other statements run, so that their effect can be seen.
import type { Client, Language } from "lqrouter";
import { useEffect, useRef, useState } from "preact/hooks";
import { Code, Empty, Heading, Icon, Problem } from "../parts.js";
import { impersonate, type Persona } from "../session.js";
import { Editor } from "./editor.js";
import { Feed } from "./feed.js";
import { Outcomes, type Ran } from "./outcomes.js";
import { LiveResult } from "./result.js";
import { asSql, describePosition, type Fault, faultOf, plan, type Run, saysLive, watchTable } from "./run.js";
import { RunAs } from "./run-as.js";
import { type RanSql, SqlOutcome } from "./sql-outcome.js";
import type { Watch } from "./watching.js";

interface Props {
  db: Client;
  user: string;
  firstLanguage: Language;
  /** Users have PostgreSQL roles, and no records. */
  hasRoles: boolean;
  tables?: string[];
  /** A query in SurrealQL that another view wants run. */
  suggestion?: { text: string };
  /** Statements have run, which may have changed definitions. */
  onRan: () => void;
}

const RUN_KEYS = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘ ↵" : "Ctrl ↵";
const FIRST_WRITE = "CREATE notes SET text = 'Hello'";

async function ask(db: Client, run: Run) {
  return run.language === "sql" ? { result: await db.query(asSql(run)) } : { outcomes: await db.queryRaw(run.text) };
}

export function Query({ db, user, firstLanguage, hasRoles, tables, suggestion, onRan }: Props) {
  const area = useRef<HTMLTextAreaElement>(null);
  const runs = useRef(0);
  const [text, setText] = useState("");
  const [language, setLanguage] = useState(firstLanguage);
  const [persona, setPersona] = useState<Persona>({ name: "", claims: "" });
  const [keepsLive, setKeepsLive] = useState(true);
  const [isBusy, setBusy] = useState(false);
  const [fault, setFault] = useState<Fault>();
  const [watch, setWatch] = useState<Watch & { number: number }>();
  const [ran, setRan] = useState<Ran | RanSql>();

  const execute = async (run: Run | undefined) => {
    if (!run) return setFault({ message: "Write a statement first." });
    if (isBusy) return;
    const name = persona.name.trim() || undefined;
    const fail = (error: Error) => setFault(faultOf(run, error));
    setFault(undefined);
    setBusy(true);
    try {
      const client = name ? await impersonate(db, { ...persona, name }, hasRoles) : db;
      if (run.mode === "once") {
        const answer = await ask(client, run).finally(() => name && client.close());
        setRan({ run, persona: name, ...answer });
        return onRan();
      }
      const stop = () => setWatch(undefined);
      const reject = (error: Error) => (stop(), fail(error));
      const mayRunOnce = run.language === "surrealql" && !saysLive(run);
      const runOnce = mayRunOnce ? () => (stop(), void execute({ ...run, mode: "once" })) : undefined;
      setRan(undefined);
      setWatch({ db: client, run, persona: name, stop, reject, runOnce, number: ++runs.current });
    } catch (error) {
      fail(error as Error);
    } finally {
      setBusy(false);
    }
  };
  const submit = (event: Event) => {
    event.preventDefault();
    const { value, selectionStart: start, selectionEnd: end } = area.current!;
    const [from, to] = start < end ? [start, end] : [0, value.length];
    void execute(plan(language, value.slice(from, to), from, keepsLive));
  };
  const start = (text: string) => {
    setText(text);
    setLanguage("surrealql");
    void execute(plan("surrealql", text, 0, true));
  };
  const choose = (language: Language) => {
    setLanguage(language);
    setFault(undefined);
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
        <Editor area={area} text={text} language={language} faultAt={at} onEdit={edit} />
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
          <select
            aria-label="Language"
            value={language}
            onChange={(event) => choose(event.currentTarget.value as Language)}
          >
            <option value="sql">SQL</option>
            <option value="surrealql">SurrealQL</option>
          </select>
          <RunAs db={db} user={user} tables={tables} hasRoles={hasRoles} persona={persona} onChange={setPersona} />
          <label class="switch">
            <input type="checkbox" checked={keepsLive} onChange={() => setKeepsLive(!keepsLive)} /> Keep live
          </label>
          <button class="primary" aria-keyshortcuts="Control+Enter Meta+Enter" aria-disabled={isBusy}>
            <Icon name="run" /> Run <kbd aria-hidden="true">{RUN_KEYS}</kbd>
          </button>
        </div>
      </form>
      {ran && "outcomes" in ran && <Outcomes ran={ran} onClose={() => setRan(undefined)} />}
      {ran && "result" in ran && <SqlOutcome ran={ran} onClose={() => setRan(undefined)} />}
      {watch &&
        (watch.run.mode === "sync" ? (
          <LiveResult key={watch.number} watch={watch} />
        ) : (
          <Feed key={watch.number} watch={watch} />
        ))}
      {!watch && !ran && language === "sql" && (
        <Empty icon="subscriptions" title="Watch a query">
          <p>
            Write a SELECT as you would for PostgreSQL, and its rows update in place. Put <code>EXPLAIN LIVE</code>{" "}
            before it to see how they are kept.
          </p>
        </Empty>
      )}
      {!watch && !ran && language === "surrealql" && tables && (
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
