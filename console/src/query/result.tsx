// A live result in either language, which updates in place.
import type { Client, Result } from "lqrouter";
import { useEffect, useState } from "preact/hooks";
import { Code, Empty } from "../parts.js";
import { counted } from "../units.js";
import { Grid, MOST_ROWS } from "./grid.js";
import { expire, mark, type Marked } from "./marks.js";
import { asSql, type Run } from "./run.js";
import { FRAME, type Watch, Watching } from "./watching.js";

function useMarkedResult(db: Client, run: Run) {
  const [state, setState] = useState<{ result?: Result; shown: Marked[] }>({ shown: [] });
  useEffect(() => {
    let [latest, drawn]: (Result | undefined)[] = [];
    let had: Set<string> | undefined;
    let shown: Marked[] = [];
    const isSql = run.language === "sql";
    const draw = () => {
      if (!latest || (latest === drawn && !shown.some(({ mark }) => mark))) return;
      const { rows, keys, status } = latest;
      if (rows !== drawn?.rows || (!had && status !== "loading")) {
        const has = new Set(keys);
        const next = keys.slice(0, MOST_ROWS).map((key, at) => ({ key, row: rows[at] }));
        shown = had && status !== "error" ? mark({ shown, next, had, has, isSql }, performance.now()) : next;
        if (status !== "loading") had = has;
      }
      shown = expire(shown, performance.now());
      setState({ result: (drawn = latest), shown });
    };
    const store = isSql ? db.store(asSql(run)) : db.store(run.text);
    const stop = store.subscribe((result) => (latest = result));
    const timer = setInterval(draw, FRAME);
    return () => {
      stop();
      clearInterval(timer);
    };
  }, [db, run]);
  return state;
}

export function LiveResult({ watch }: { watch: Watch }) {
  const { result, shown } = useMarkedResult(watch.db, watch.run);
  const { status = "loading", error, rows = [], columns } = result ?? {};
  const hasRows = status !== "loading" && status !== "error";
  return (
    <Watching
      title="Live result"
      watch={watch}
      status={status}
      error={error}
      tally={hasRows ? counted(rows.length, "row") : ""}
    >
      {shown.length > 0 && <Grid rows={shown} total={rows.length} query={watch.run.text} columns={columns} />}
      {hasRows && shown.length === 0 && (
        <Empty title="No rows yet">
          <p>
            {watch.persona ? (
              <>
                Either none matches, or the table’s rules hide them from <Code text={watch.persona} />.
              </>
            ) : (
              "A row appears here as soon as it matches."
            )}
          </p>
        </Empty>
      )}
    </Watching>
  );
}
