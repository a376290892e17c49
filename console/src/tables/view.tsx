// The tables of the database, each with its rules, fields and indexes.
import type { Client } from "lqrouter";
import { useCallback, useEffect } from "preact/hooks";
import { type Polled, usePolled } from "../hooks.js";
import { Badge, Card, Code, Empty, Heading, Icon, Listing, Problem } from "../parts.js";
import { watchTable } from "../query/run.js";
import { type Definition, describeTable, type Rule } from "./definitions.js";

interface Props {
  db: Client;
  tables: Polled<Definition[]>;
  chosen?: string;
  /** PostgreSQL's permissions apply to the mirrors. */
  hasRoles: boolean;
  onWatch: (query: string) => void;
}

export function Tables({ db, tables: { value: tables, error, reload }, chosen, hasRoles, onWatch }: Props) {
  useEffect(reload, []);
  const table = tables?.find(({ name }) => name === chosen) ?? tables?.[0];
  return (
    <div class="view">
      <Heading title="Tables" about="What this database holds, and who may see and change it." />
      {error && <Problem>{error.message}</Problem>}
      {tables?.length === 0 && (
        <Empty icon="tables" title="This database has no tables yet">
          <p>
            Write a first row or a <code>DEFINE TABLE</code> under <a href="#/query">Query</a>, or add a migration.
          </p>
        </Empty>
      )}
      {table && (
        <div class="tables">
          <nav aria-label="Tables">
            {tables?.map(({ name }) => (
              <a href={`#/tables/${encodeURIComponent(name)}`} aria-current={name === table.name ? "page" : undefined}>
                {name}
              </a>
            ))}
          </nav>
          <Table db={db} table={table} hasRoles={hasRoles} onWatch={() => onWatch(watchTable(table.name))} />
        </div>
      )}
    </div>
  );
}

const Rules = ({ rules }: { rules: Rule[] }) => (
  <dl class="rules">
    {rules.map(({ actions, rule }) => (
      <div>
        <dt>
          {actions.map((action) => (
            <Badge>{action}</Badge>
          ))}
        </dt>
        <dd>{rule === "FULL" ? "Every user" : rule === "NONE" ? "System users only" : <Code text={rule} />}</dd>
      </div>
    ))}
  </dl>
);

function Field({ field: { name, clauses, rules } }: { field: Definition }) {
  const others = [...clauses].filter(([keyword]) => keyword !== "TYPE");
  const narrowing = rules.filter(({ rule }) => rule !== "FULL");
  return (
    <tr>
      <th scope="row">
        <code>{name}</code>
      </th>
      <td data-label="Type">
        <code class="call">{clauses.get("TYPE") ?? "any"}</code>
      </td>
      <td>
        {others.length > 0 && <Code text={others.map((clause) => clause.join(" ").trim()).join(" ")} />}
        {narrowing.length > 0 && <Rules rules={narrowing} />}
      </td>
    </tr>
  );
}

interface TableProps {
  db: Client;
  table: Definition;
  hasRoles: boolean;
  onWatch: () => void;
}

function Table({ db, table, hasRoles, onWatch }: TableProps) {
  const { name, clauses, rules } = table;
  const { value: parts, error } = usePolled(
    useCallback(() => describeTable(db, name), [db, name]),
    5000,
  );
  const isSchemafull = clauses.has("SCHEMAFULL");
  // INFO does not say which tables are mirrors, but here none of them can have a rule.
  const mayBeMirror = hasRoles && rules.every(({ rule }) => rule === "NONE");
  const comment = clauses.get("COMMENT");
  return (
    <div class="view">
      <div class="table-title">
        <h2>{name}</h2>
        <Badge tone="accent">{isSchemafull ? "schemafull" : "schemaless"}</Badge>
        <button type="button" onClick={onWatch}>
          <Icon name="run" /> Watch its rows
        </button>
      </div>
      {comment && <Code text={`COMMENT ${comment}`} />}
      {error && <Problem>{error.message}</Problem>}
      <Card title="Rules">
        {mayBeMirror ? (
          <p class="none">
            PostgreSQL’s grants and row security decide who may read a mirror. To see what they allow, use “Run as”
            under <a href="#/query">Query</a>. A table that is not a mirror needs PERMISSIONS.
          </p>
        ) : (
          <Rules rules={rules} />
        )}
      </Card>
      {parts && (
        <>
          <Card title="Fields">
            {parts.fields.length > 0 ? (
              <Listing columns={["Field", "Type", "Clauses and rules"]}>
                {parts.fields.map((field) => (
                  <Field field={field} />
                ))}
              </Listing>
            ) : (
              <p class="none">None is defined, so a row may have {isSchemafull ? "only its id" : "any fields"}.</p>
            )}
          </Card>
          <Card title="Indexes">
            {parts.indexes.length > 0 ? (
              <Listing columns={["Index", "Fields"]}>
                {parts.indexes.map(({ name, clauses }) => (
                  <tr>
                    <th scope="row">
                      <code>{name}</code> {clauses.has("UNIQUE") && <Badge tone="accent">unique</Badge>}
                    </th>
                    <td data-label="Fields">
                      <code>{clauses.get("FIELDS") ?? `COUNT ${clauses.get("COUNT")}`}</code>
                    </td>
                  </tr>
                ))}
              </Listing>
            ) : (
              <p class="none">None is defined, so finding rows by anything but their id reads the whole table.</p>
            )}
          </Card>
          <details>
            <summary>As statements</summary>
            <pre class="card returned">
              {[table, ...parts.fields, ...parts.indexes].map(({ source }) => `${source};\n`)}
            </pre>
          </details>
        </>
      )}
    </div>
  );
}
