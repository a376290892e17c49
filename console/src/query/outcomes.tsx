// What statements that ran once have returned.
import type { Outcome } from "lqrouter";
import { useMemo } from "preact/hooks";
import { Card, Code, IconButton, Problem } from "../parts.js";
import { counted } from "../units.js";
import { Grid, MOST_ROWS } from "./grid.js";
import { oneLine, type Run } from "./run.js";
import { clipped, pretty } from "./value.js";
import { PersonaBadge } from "./watching.js";

export interface Ran {
  run: Run;
  persona?: string;
  outcomes: Outcome[];
}

const MOST_OUTCOMES = 50;

function Returned({ result, query = "" }: { result: unknown; query?: string }) {
  if (result === undefined) return null;
  if (!Array.isArray(result)) {
    return (
      <pre class="returned" tabIndex={0}>
        {clipped(pretty(result))}
      </pre>
    );
  }
  const rows = result.slice(0, MOST_ROWS).map((row: unknown, at) => ({ key: String(at), row }));
  return rows.length > 0 ? <Grid rows={rows} total={result.length} query={query} /> : null;
}

function summary({ result, error, time, versionstamp }: Outcome): string {
  const what = error ? "failed" : Array.isArray(result) ? counted(result.length, "row") : "done";
  const short = time.replace(/^([\d.]+)/, (number) => `${Number(Number(number).toPrecision(3))} `);
  return [what, short, versionstamp && `commit ${versionstamp}`].filter(Boolean).join(" · ");
}

function list({ run, outcomes }: Ran) {
  // A RETURN ends its transaction early, and then the outcomes cannot be matched to the statements.
  const isMatched = outcomes.length === run.statements.length;
  const failure = outcomes.findIndex(({ error }) => error && error.kind !== "cancelled");
  return outcomes.map(
    (outcome, at) =>
      (at < MOST_OUTCOMES || at === failure) && (
        <article class="outcome">
          <div class="source">
            {isMatched ? <Code text={oneLine(run.statements[at]!)} /> : <code>Result {at + 1}</code>}
            <span>{summary(outcome)}</span>
          </div>
          {outcome.error ? (
            <Problem>{outcome.error.message}</Problem>
          ) : (
            <Returned result={outcome.result} query={isMatched ? run.statements[at] : undefined} />
          )}
        </article>
      ),
  );
}

export function Outcomes({ ran, onClose }: { ran: Ran; onClose: () => void }) {
  const { persona, outcomes } = ran;
  const failures = outcomes.filter(({ error }) => error).length;
  const aside = (
    <>
      <PersonaBadge name={persona} />
      <span class="aside" role="status">
        {counted(outcomes.length, "statement")}
        {failures > 0 && `, ${failures} failed`}
      </span>
      <IconButton name="close" label="Close the result" onClick={onClose} />
    </>
  );
  return (
    <Card title="Result" aside={aside}>
      {useMemo(() => list(ran), [ran])}
      {outcomes.length > MOST_OUTCOMES && (
        <footer>These are the first {MOST_OUTCOMES}, and the first that failed.</footer>
      )}
    </Card>
  );
}
