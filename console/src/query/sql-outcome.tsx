// What a SQL statement that ran once has returned: rows, or a plan.
import type { SqlResult } from "lqrouter";
import { useMemo } from "preact/hooks";
import { Card, Code, IconButton } from "../parts.js";
import { counted } from "../units.js";
import { Grid, MOST_ROWS } from "./grid.js";
import { Plan } from "./plan.js";
import { oneLine, type Run } from "./run.js";
import { PersonaBadge } from "./watching.js";

export interface RanSql {
  run: Run;
  persona?: string;
  result: SqlResult<unknown>;
}

function body({ run, result: { rows, columns, plan } }: RanSql) {
  if (plan) {
    return (
      <div class="returned plan" tabIndex={0} role="group" aria-label="Plan">
        <Plan node={plan} />
      </div>
    );
  }
  const shown = rows.slice(0, MOST_ROWS).map((row, at) => ({ key: String(at), row }));
  return <Grid rows={shown} total={rows.length} query={run.text} columns={columns} />;
}

export function SqlOutcome({ ran, onClose }: { ran: RanSql; onClose: () => void }) {
  const { run, persona, result } = ran;
  const aside = (
    <>
      <PersonaBadge name={persona} />
      <span class="aside" role="status">
        {result.plan ? "Plan" : counted(result.rows.length, "row")}
      </span>
      <IconButton name="close" label="Close the result" onClick={onClose} />
    </>
  );
  return (
    <Card title="Result" aside={aside}>
      <article class="outcome">
        <div class="source">
          <Code text={oneLine(run.text)} language="sql" />
        </div>
        {useMemo(() => body(ran), [ran])}
      </article>
    </Card>
  );
}
